"""DWARF's sections: in place, or unpacked once."""

import zlib
from functools import lru_cache

from gdbext.elf.cursor import Cursor
from gdbext.elf.file import ElfFile

__all__ = ["MAX_DWARF_BYTES", "debug_section"]

MAX_DWARF_BYTES = 64 << 20
"""The largest section that is unpacked, and the largest line table that is read. Anything larger is left to gdb."""

_SHF_COMPRESSED = 0x800
_ELFCOMPRESS_ZLIB = 1
_CHDR_WORDS = 3  # ch_type (with padding), ch_size, ch_addralign


@lru_cache(maxsize=32)
def debug_section(elf: ElfFile, name: str) -> memoryview:
    """Empty where it is absent or cannot be unpacked."""
    section = elf.section(name)
    data = memoryview(elf.data)[section.offset : section.offset + section.size] if section else memoryview(b"")
    if section is None or not section.flags & _SHF_COMPRESSED:
        return data
    word, order = elf.header.word_size, elf.header.order
    try:
        kind, size = Cursor(data, 0, order).number(4), Cursor(data, word, order).number(word)
        if kind == _ELFCOMPRESS_ZLIB and 0 < size <= MAX_DWARF_BYTES:
            return memoryview(zlib.decompressobj().decompress(data[_CHDR_WORDS * word :], size))
    except (ValueError, zlib.error):
        pass
    return memoryview(b"")
