"""How DWARF encodes its tables and their values. Numbers are those of DWARF 5, sections 7.4 and 7.5.6."""

from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf.cursor import Cursor
from gdbext.elf.dwarf.sections import debug_section
from gdbext.elf.file import ElfFile

__all__ = [
    "ADDR",
    "ADDRX",
    "IMPLICIT_CONST",
    "REF_ADDR",
    "REF_ALT",
    "REF_IN_UNIT",
    "RNGLISTX",
    "STRING",
    "STRING_SECTIONS",
    "STRP",
    "STRP_ALT",
    "STRX",
    "Contribution",
    "ValueFormat",
    "cursor_in",
    "tables",
]

ADDR, STRING, STRP, IMPLICIT_CONST, RNGLISTX = 0x01, 0x08, 0x0E, 0x21, 0x23
STRP_ALT = (0x1D, 0x1F21)
# Those from 0x1F00 on are GNU's forerunners, for split DWARF 4 and for dwz.
STRX, ADDRX = (0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02), (0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01)
REF_IN_UNIT, REF_ADDR, REF_ALT = (0x11, 0x12, 0x13, 0x14, 0x15), 0x10, (0x1C, 0x24, 0x1F20)
_INDIRECT, _LINE_STRP = 0x16, 0x1F
STRING_SECTIONS = {STRP: ".debug_str", _LINE_STRP: ".debug_line_str"}

_FORMS_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_LEB_FORMS = {0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, RNGLISTX, 0x1F01, 0x1F02}
_OFFSET_FORMS = {STRP, REF_ADDR, 0x17, _LINE_STRP, 0x1F20, *STRP_ALT}
# A block starts with its length, which has this form.
_BLOCK_LENGTHS = {0x0A: 0x0B, 0x03: 0x05, 0x04: 0x06, 0x09: 0x0F, 0x18: 0x0F}
_DWARF64 = 0xFFFFFFFF


class ValueFormat(NamedTuple):
    """What a table's header says about the sizes of its values."""

    version: int
    offset_size: int
    address_size: int

    def size(self, form: int) -> int | None:
        """None for a form whose values vary in size."""
        if form == ADDR or (form == REF_ADDR and self.version == 2):
            return self.address_size
        return self.offset_size if form in _OFFSET_FORMS else _SIZES.get(form)

    def read(self, cursor: Cursor, form: int) -> int:
        """A number, or the position of a string or a block that is stored in place."""
        start = cursor.at
        if form == _INDIRECT:
            form = cursor.leb()
        if (size := self.size(form)) is not None:
            return cursor.number(size)
        if form in _LEB_FORMS:
            return cursor.leb()
        if form == STRING:
            cursor.string()
        elif form in _BLOCK_LENGTHS:
            cursor.take(self.read(cursor, _BLOCK_LENGTHS[form]))
        else:
            raise ValueError("unknown form")
        return start


class Contribution(NamedTuple):
    """One unit's part of a section."""

    start: int
    end: int
    offset_size: int
    cursor: Cursor
    """At what follows the length."""


def tables(elf: ElfFile, section: str, start: int = 0) -> Iterator[Contribution]:
    while start < len(debug_section(elf, section)):
        cursor = cursor_in(elf, section, start)
        length, offset_size = cursor.number(4), 4
        if length == _DWARF64:
            length, offset_size = cursor.number(8), 8
        end = cursor.at + length
        yield Contribution(start, end, offset_size, cursor)
        start = end


def cursor_in(elf: ElfFile, section: str, at: int) -> Cursor:
    return Cursor(debug_section(elf, section), at, elf.header.order)
