"""GNU property notes ("Program Property", in the psABIs of x86-64 and AArch64)."""

import struct

from gdbext.elf.file import ElfFile

__all__ = ["claims_bti", "x86_level_needed"]

_NT_GNU_PROPERTY_TYPE_0 = (b"GNU", 5)
_X86_ISA_1_NEEDED = 0xC0008002
_AARCH64_FEATURE_1_AND, _AARCH64_FEATURE_1_BTI = 0xC0000000, 1
_LEVELS = {2: "x86-64-v2", 3: "x86-64-v3", 4: "x86-64-v4"}  # by highest bit; the first is the baseline


def x86_level_needed(elf: ElfFile) -> str | None:
    """What `gcc -mneeded` or `ld -z x86-64-vN` marked the file with."""
    is_x86 = elf.header.machine.name in ("x86_64", "i386")
    return _LEVELS.get(_bits(elf, _X86_ISA_1_NEEDED).bit_length()) if is_x86 else None


def claims_bti(elf: ElfFile) -> bool:
    """On AArch64, the loader has branches checked only in a file with this property."""
    return bool(_bits(elf, _AARCH64_FEATURE_1_AND) & _AARCH64_FEATURE_1_BTI)


def _bits(elf: ElfFile, wanted: int) -> int:
    row, align = struct.Struct("<III"), elf.header.word_size  # pr_type, pr_datasz, the first word of pr_data
    for data in (note.data for note in elf.notes() if (note.owner, note.type) == _NT_GNU_PROPERTY_TYPE_0):
        at = 0
        while at + row.size <= len(data):
            kind, size, bits = row.unpack_from(data, at)
            if kind == wanted:
                return int(bits)
            at += 8 + -(-size // align) * align
    return 0
