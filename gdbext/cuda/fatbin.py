"""Which SASS and PTX a file holds. Only headers are read, so nothing is unpacked and a file's size does not matter.

NVIDIA documents no more than the container's magic (fatbinary_section.h); the tests hold the rest against cuobjdump.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from gdbext.cuda.targets import Fit, GpuCode, GpuTarget, fit
from gdbext.elf.archive import ARCHIVE_MAGIC, members
from gdbext.elf.file import ElfFile
from gdbext.elf.headers import EM_CUDA, ET_CORE, MAGIC, header_in
from gdbext.elf.mapped import Data, map_file

__all__ = ["FATBIN_MAGIC", "FatBinary", "cubin_target", "fat_binaries", "fat_binaries_at"]

_RELOCATABLE = "__nv_relfatbin"
_SECTIONS = (".nv_fatbin", _RELOCATABLE)
FATBIN_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)  # and the version
_CONTAINER = struct.Struct("<6xHQ")  # header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, minor and major version, sm, flags
_PTX, _CUBIN = 1, 2  # other kinds, such as LTO's intermediate code, are for the linker
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 1 << 20, 1 << 21
_MAX_HEADERS = 1 << 20
_LARGEST_EMPTY_CUBIN = 4096

_CUBIN_IDENT = struct.Struct("<8xB9xH")  # EI_ABIVERSION, e_machine
_ABI_7_ARCH_SPECIFIC, _ABI_8_ARCH_SPECIFIC = 0x800, 0x8  # in e_flags
_COMPAT_ATTRIBUTE = struct.Struct("<BBH")  # format, attribute, the value or its size
_SIZED_FORMAT, _ARCH_SPECIFIC_ATTRIBUTE, _MAX_COMPAT_BYTES = 4, 9, 4096


@dataclass(frozen=True)
class FatBinary:
    """The code of one source file, for each GPU that it was built for."""

    images: tuple[GpuCode, ...]
    complete: bool = True
    """False where damage may hide more images."""
    empty: bool = field(default=False, compare=False)
    """It holds no kernel, as the one that nvcc's link step adds."""
    relocatable: bool = field(default=False, compare=False)
    """From `-rdc=true`. What was linked from it is another fat binary."""

    def fit(self, gpu: GpuTarget, driver: str | None = None) -> Fit:
        found = fit(self.images, gpu, driver)
        return Fit.UNKNOWN if found.fails and not self.complete else found


def fat_binaries(elf: ElfFile) -> list[FatBinary]:
    """Those of a program, library or object file. A cubin counts as one with a single image."""
    if target := cubin_target(elf):
        return [FatBinary((GpuCode(target),))]
    sections = filter(None, map(elf.section, _SECTIONS))
    return [
        replace(found, relocatable=True) if section is elf.section(_RELOCATABLE) else found
        for section in sections
        for found in _containers(elf.data, section.offset, section.offset + section.size)
    ]


def fat_binaries_at(path: str, data: Data | None = None) -> list[FatBinary]:
    """Also those of a static archive or a bare fat binary. Any other file has none."""
    data = map_file(path) if data is None else data
    if data[: len(FATBIN_MAGIC)] == FATBIN_MAGIC:
        return list(_containers(data, 0, len(data)))
    parts: Iterable[Data] = [data]
    if data[: len(ARCHIVE_MAGIC)] == ARCHIVE_MAGIC:
        parts = (data[offset : offset + size] for _, offset, size in islice(members(data), _MAX_HEADERS))
    return [found for part in parts if header_in(part) for found in fat_binaries(ElfFile(path, part))]


def cubin_target(elf: ElfFile) -> GpuTarget | None:
    """None for any other ELF file. A cubin does not record the `f` suffix, which changes nothing for SASS."""
    abi, machine = _CUBIN_IDENT.unpack_from(elf.data)
    if machine != EM_CUDA or elf.header.type == ET_CORE:
        return None
    flags = elf.header.flags
    if abi < 8:
        return GpuTarget(flags & 0xFF, "a" if flags & _ABI_7_ARCH_SPECIFIC else "")
    return GpuTarget(flags >> 8 & 0xFF, "a" if flags & _ABI_8_ARCH_SPECIFIC or _marked_arch_specific(elf) else "")


def _marked_arch_specific(elf: ElfFile) -> bool:
    """From CUDA 13 the mark is an attribute, no longer a flag."""
    section = elf.section(".nv.compat")
    data = elf.read_at(section.offset, min(section.size, _MAX_COMPAT_BYTES)) if section else b""
    at = 0
    while at + _COMPAT_ATTRIBUTE.size <= len(data):
        form, attribute, value = _COMPAT_ATTRIBUTE.unpack_from(data, at)
        if attribute == _ARCH_SPECIFIC_ATTRIBUTE:
            return bool(value)
        at += _COMPAT_ATTRIBUTE.size + (value if form == _SIZED_FORMAT else 0)
    return False


def _containers(data: Data, at: int, end: int) -> Iterator[FatBinary]:
    """The linker puts them one after another, with padding between."""
    end, budget = min(end, len(data)), _MAX_HEADERS
    while at < end and budget > 0:
        at = data.find(FATBIN_MAGIC, at, end)
        if at < 0 or at + _CONTAINER.size > end:
            return
        header_size, size = _CONTAINER.unpack_from(data, at)
        start = at + max(header_size, _CONTAINER.size)
        entries = list(islice(_entries(data, start, min(start + size, end)), budget))
        at = entries[-1][1] if entries else start
        budget -= len(entries) + 1
        images = tuple(image for image, _ in entries if image)
        yield FatBinary(images, at == start + size, _holds_no_kernel(data, start, at, len(images)))


def _holds_no_kernel(data: Data, start: int, end: int, images: int) -> bool:
    """Each image is a small cubin, not compressed, that names no section of code."""
    small = data[start:end] if end - start <= images * _LARGEST_EMPTY_CUBIN else b""
    return bool(images) and small.count(MAGIC) == images and b".text." not in small and b".nv.info" in small


def _entries(data: Data, at: int, end: int) -> Iterator[tuple[GpuCode | None, int]]:
    """Each image, and where it ends."""
    while at + _ENTRY.size <= end:
        kind, header_size, payload_size, minor, major, sm, flags = _ENTRY.unpack_from(data, at)
        at += header_size + payload_size
        if header_size < _ENTRY.size or at > end or sm > 999:
            return
        target = GpuTarget(sm, "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else "")
        yield GpuCode(target, (major, minor) if kind == _PTX else None) if kind in (_PTX, _CUBIN) else None, at
