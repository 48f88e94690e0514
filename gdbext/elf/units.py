"""The compilation unit that holds an address. Numbers and layouts are those of DWARF 5, chapter 7.

Only the root entry of a unit is read, so this suits DWARF of any size.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gdbext.elf.entries import Budget, UnitReader
from gdbext.elf.file import ElfFile
from gdbext.elf.forms import tables

__all__ = ["Unit", "unit_at", "units"]

_AT_LANGUAGE, _AT_PRODUCER = 0x13, 0x25
_LANGUAGE_CODES = {
    "c": (0x01, 0x02, 0x0C, 0x1D, 0x2C, 0x3E),
    "c++": (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B, 0x3A),
    "fortran": (0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D, 0x41),
    "ada": (0x03, 0x0D, 0x2E, 0x2F),
    "d": (0x13,),
    "go": (0x16,),
    "rust": (0x1C,),
    "swift": (0x1E,),
    "zig": (0x27,),
    "asm": (0x31, 0x8001),
}
_LANGUAGES = {code: name for name, codes in _LANGUAGE_CODES.items() for code in codes}
_MAX_UNITS = 20_000
_MAX_STEPS = 1_000_000


class Unit(NamedTuple):
    offset: int
    """In `.debug_info`."""
    producer: str | None
    """The compiler and, from gcc or `clang -grecord-command-line`, its options."""
    language: str | None


def unit_at(elf: ElfFile, address: int, sysroot: str = "") -> Unit | None:
    reader = _reader_at(elf, address)
    return _unit(reader, sysroot) if reader else None


def units(elf: ElfFile, sysroot: str = "") -> list[Unit]:
    """All of them; none if they are damaged or too many."""
    budget = Budget(_MAX_STEPS)
    try:
        offsets = [table.start for table in islice(tables(elf, ".debug_info"), _MAX_UNITS + 1)]
        return [_unit(UnitReader(elf, at, budget), sysroot) for at in offsets] if len(offsets) <= _MAX_UNITS else []
    except ValueError:
        return []


def _unit(reader: UnitReader, sysroot: str) -> Unit:
    try:
        producer = reader.text(reader.root, _AT_PRODUCER, sysroot)
    except ValueError:
        producer = None
    # Zig's units are marked as C.
    is_zig = (producer or "").startswith("zig ")
    return Unit(reader.offset, producer, "zig" if is_zig else _LANGUAGES.get(reader.root.values.get(_AT_LANGUAGE, 0)))


@lru_cache(maxsize=16)
def _reader_at(elf: ElfFile, address: int) -> UnitReader | None:
    budget = Budget(_MAX_STEPS)
    indexed = set()
    try:
        for offset, spans in _address_index(elf):
            # The linker moves code that it discards to address 0.
            if any(start and start <= address < start + size for start, size in spans):
                return UnitReader(elf, offset, budget)
            indexed.add(offset)
        # clang writes no index.
        for table in islice(tables(elf, ".debug_info"), _MAX_UNITS):
            if table.start not in indexed:
                reader = UnitReader(elf, table.start, budget)
                if any(start > 1 and start <= address < end for start, end in reader.spans(reader.root)):
                    return reader
    except ValueError:
        pass
    return None


def _address_index(elf: ElfFile) -> Iterator[tuple[int, Iterator[tuple[int, ...]]]]:
    """From `.debug_aranges`: the offset of each unit, with the start and the size of each range of its code."""
    pair = struct.Struct(elf.header.order + 2 * elf.header.word)
    for start, end, offset_size, cursor in islice(tables(elf, ".debug_aranges"), _MAX_STEPS):
        _version, unit, _sizes = cursor.number(2), cursor.number(offset_size), cursor.take(2)
        cursor.take(-(cursor.at - start) % pair.size)
        yield unit, pair.iter_unpack(cursor.take((end - cursor.at) // pair.size * pair.size))
