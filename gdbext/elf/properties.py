"""GNU property notes (x86-64 psABI, "Program Property")."""

import struct

from gdbext.elf.file import ElfFile

__all__ = ["x86_level_needed"]

_NT_GNU_PROPERTY_TYPE_0 = (b"GNU", 5)
_X86_ISA_1_NEEDED = 0xC0008002
_LEVELS = {2: "x86-64-v2", 3: "x86-64-v3", 4: "x86-64-v4"}  # by highest bit; the first is the baseline


def x86_level_needed(elf: ElfFile) -> str | None:
    """What `gcc -mneeded` or `ld -z x86-64-vN` marked the file with."""
    if elf.header.machine.name not in ("x86_64", "i386"):
        return None
    row, align = struct.Struct("<III"), elf.header.word_size  # pr_type, pr_datasz, the first word of pr_data
    for data in (note.data for note in elf.notes() if (note.owner, note.type) == _NT_GNU_PROPERTY_TYPE_0):
        at = 0
        while at + row.size <= len(data):
            kind, size, bits = row.unpack_from(data, at)
            if kind == _X86_ISA_1_NEEDED:
                return _LEVELS.get(bits.bit_length())
            at += 8 + -(-size // align) * align
    return None
