"""Which program or library an address belongs to."""

import os
import struct
from functools import cached_property
from typing import NamedTuple

from gdbext.elf.core import Mapping
from gdbext.elf.file import link_base
from gdbext.elf.headers import MAGIC, PT_DYNAMIC, PT_LOAD, Header, Segment, read_header
from gdbext.evidence.targets.target import AT_BASE, AT_ENTRY, AT_EXECFN, AT_PHDR, Target, read_string, read_words

__all__ = ["Module", "Modules"]

_PAGE = 4096
_DELETED = " (deleted)"
_DT_DEBUG = 21
_MAX_LIBRARIES = 8192
_MAX_DYNAMIC_ENTRIES = 4096
_MAX_DATA_BYTES = 16 << 20
_SMALL_BYTES = 1 << 14
_MAX_LOADER_BYTES = 2 << 20 | 1 << 19  # older linkers leave 2 MB between code and data
# struct r_debug is r_version, r_map, r_brk, r_state, r_ldbase; struct link_map starts l_addr, l_name, l_ld, l_next.
_R_DEBUG_WORDS, _LINK_MAP_WORDS = 5, 4
_MEMFD = "/memfd:"
_ANONYMOUS = (_MEMFD, "/dev/zero", "/SYSV", "/anon_hugepage", "/[")


class Module(NamedTuple):
    path: str
    start: int
    """Where the file's first byte is mapped."""
    end: int
    deleted: bool = False
    """The file was unlinked or replaced while the process ran."""
    mappings: tuple[Mapping, ...] = ()
    bias: int | None = None
    """The load bias (`l_addr`). Set only for a module that was found through the dynamic loader's `link_map`."""

    def placed(self, segments: list[Segment], address: int) -> "Module":
        """A copy whose `start` is that of the instance containing `address`: a process may map a file twice."""
        if self.bias is not None:
            return self._replace(start=self.bias + link_base(segments))
        offsets = [address - m.start + m.offset for m in self.mappings if m.start <= address < m.end]
        for segment in sorted((s for s in segments if s.type == PT_LOAD), key=lambda s: not s.executable):
            if offsets and 0 <= offsets[0] - segment.offset < segment.file_size:
                linked = offsets[0] - segment.offset + segment.address
                return self._replace(start=address - linked + link_base(segments))
        return self

    def holds(self, address: int) -> bool:
        if self.mappings:
            return any(mapping.start <= address < mapping.end for mapping in self.mappings)
        return self.start <= address < self.end


class Modules:
    def __init__(self, target: Target) -> None:
        self._target = target

    @cached_property
    def all(self) -> list[Module]:
        target = self._target
        # A memfd that starts with an ELF header is a library loaded from memory. Other memfds are taken for JIT code.
        loaded = {m.path for m in target.mappings if m.path.startswith(_MEMFD) and target.read(m.start, 4) == MAGIC}
        files = [m for m in target.mappings if m.path in loaded or not m.path.startswith(_ANONYMOUS)]
        return _group(files) or self._from_link_map()

    def at(self, address: int) -> Module | None:
        return min((module for module in self.all if module.holds(address)), key=lambda m: m.end, default=None)

    def is_main(self, module: Module) -> bool:
        auxv = self._target.auxv
        return not auxv or module.holds(auxv.get(AT_ENTRY, 0)) or module.holds(auxv.get(AT_PHDR, 0))

    def is_loader(self, module: Module) -> bool:
        return module.holds(self._target.auxv.get(AT_BASE, 0)) or os.path.basename(module.path).startswith("ld-")

    def headers(self, start: int) -> tuple[Header, list[Segment]] | None:
        """The ELF headers as the process had them in memory."""
        first_page = self._target.read(start, _PAGE)

        def read(offset: int, size: int) -> bytes:
            return first_page[offset : offset + size]

        header = read_header(read)
        segments = header.segments(read) if header else []
        return (header, segments) if header and segments else None

    def runtime_data(self) -> list[tuple[int, bytes]]:
        """(address, bytes) of libc's start-up state: the writable data of the dynamic loader or a static program."""
        auxv = self._target.auxv
        start = auxv.get(AT_BASE) or self._main_start
        if not start:
            return []
        if found := self.headers(start):
            bias = start - link_base(found[1])
            spans = [(bias + s.address, s.memory_size) for s in found[1] if s.type == PT_LOAD and s.writable]
        else:
            limit = start + _MAX_LOADER_BYTES if auxv.get(AT_BASE) else self._contiguous_end(start)
            near = (r for r in self._target.regions if start <= r.start < limit and not r.executable)
            spans = [(region.start, region.end - region.start) for region in near]
        if not auxv.get(AT_BASE) and not self._target.mappings:
            # The loader may have been run as a program, and then AT_BASE is 0. So add every small data region.
            small = (r for r in self._target.regions if not r.executable and r.end - r.start <= _SMALL_BYTES)
            spans = list({*spans, *((region.start, region.end - region.start) for region in small)})
        blocks, budget = [], _MAX_DATA_BYTES
        for address, size in sorted(spans, key=lambda span: span[1]):
            blocks.append((address, self._target.read(address, min(size, budget))))
            budget -= len(blocks[-1][1])
        return _joined(sorted(blocks))

    @property
    def _main_start(self) -> int:
        return self._target.auxv.get(AT_PHDR, 0) // _PAGE * _PAGE

    def _contiguous_end(self, start: int) -> int:
        end = start
        for region in self._target.regions:
            if region.end > end and region.start <= end + _MAX_LOADER_BYTES:
                end = region.end
        return end

    def _from_link_map(self) -> list[Module]:
        """qemu's cores and remote targets list no mappings, so walk the dynamic loader's `link_map` list."""
        target = self._target
        modules = []
        seen: set[int] = set()
        entry = self._first_link_map_entry()
        main_end = None
        while entry and entry not in seen and len(seen) < _MAX_LIBRARIES:
            seen.add(entry)
            if len(words := read_words(target, entry, _LINK_MAP_WORDS)) < _LINK_MAP_WORDS:
                break
            start, name, dynamic, entry = words
            # Linkers put the dynamic section after the code, so its address serves as the module's end.
            if len(seen) == 1:
                main_end = dynamic
            elif path := read_string(target, name) or (start == target.auxv.get(AT_BASE) and "ld.so"):
                bias = start if start < dynamic else start - (1 << 8 * target.machine.word_size)
                modules.append(Module(path, max(bias, _PAGE), dynamic, bias=bias))
        if self._main_start:
            modules.append(Module(self._main_path(), self._main_start, main_end or self._main_end()))
        return modules

    def _main_path(self) -> str:
        name = self._target.auxv.get(AT_EXECFN)
        return self._target.debugger.executable or (name and read_string(self._target, name)) or "the program"

    def _main_end(self) -> int:
        start = self._main_start
        if found := self.headers(start):
            return start - link_base(found[1]) + max(s.address + s.memory_size for s in found[1])
        return self._contiguous_end(start)

    def _first_link_map_entry(self) -> int:
        target = self._target
        if found := self.headers(self._main_start):
            for segment in (s for s in found[1] if s.type == PT_DYNAMIC):
                address = self._main_start - link_base(found[1]) + segment.address
                words = read_words(
                    target, address, min(segment.file_size, _MAX_DYNAMIC_ENTRIES * 16) // found[0].word_size
                )
                if r_debug := dict(zip(words[::2], words[1::2], strict=False)).get(_DT_DEBUG):
                    return [*read_words(target, r_debug, 2), 0, 0][1]
        return self._search_r_debug()

    def _search_r_debug(self) -> int:
        """With no DT_DEBUG to follow, find `r_debug` by its last field, `r_ldbase`, which equals AT_BASE."""
        target = self._target
        base = target.auxv.get(AT_BASE)
        if not base:
            return 0
        word = "Q" if target.machine.word_size == 8 else "I"
        layout = struct.Struct(f"{target.order}{_R_DEBUG_WORDS}{word}")
        needle = struct.pack(target.order + word, base)
        for _, data in self.runtime_data():
            at = data.find(needle, layout.size - len(needle))
            while at >= 0:
                version, first, hook, state, _ = layout.unpack_from(data, at + len(needle) - layout.size)
                if version in (1, 2) and first and state <= 2 and base < hook < base + _MAX_LOADER_BYTES:
                    return int(first)
                at = data.find(needle, at + 1)
        return 0


def _group(mappings: list[Mapping]) -> list[Module]:
    runs: list[list[Mapping]] = []
    for mapping in sorted(mappings):
        previous = runs[-1][-1] if runs else None
        # A small file linked by lld has several mappings at offset 0. So a second instance of a file starts only
        # where the offset returns to 0 from a higher one.
        if previous and previous.path == mapping.path and (mapping.offset or not previous.offset):
            runs[-1].append(mapping)
        else:
            runs.append([mapping])
    return [
        Module(run[0].path.removesuffix(_DELETED), run[0].start - run[0].offset, run[-1].end, deleted, tuple(run))
        for run in runs
        for deleted in [run[0].path.endswith(_DELETED)]
    ]


def _joined(blocks: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    joined: list[tuple[int, bytes]] = []
    for address, data in blocks:
        if joined and joined[-1][0] + len(joined[-1][1]) == address:
            joined[-1] = (joined[-1][0], joined[-1][1] + data)
        elif data:
            joined.append((address, data))
    return joined
