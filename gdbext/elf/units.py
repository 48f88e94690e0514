"""The compilation unit that holds an address. Numbers and layouts are those of DWARF 5, chapter 7.

Only a unit's first entry is read, in place, so this costs no import of pyelftools and suits DWARF of any size.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from gdbext.elf.cursor import Cursor
from gdbext.elf.debug_sections import debug_section
from gdbext.elf.file import ElfFile
from gdbext.errors import InputError

__all__ = ["Unit", "unit_at", "units"]

_AT_LOW_PC, _AT_HIGH_PC, _AT_LANGUAGE, _AT_PRODUCER, _AT_RANGES = 0x11, 0x12, 0x13, 0x25, 0x55
_AT_STR_OFFSETS_BASE, _AT_ADDR_BASE, _AT_RNGLISTS_BASE = 0x72, 0x73, 0x74
_ADDR, _STRING, _STRP, _LINE_STRP, _IMPLICIT_CONST, _RNGLISTX = 0x01, 0x08, 0x0E, 0x1F, 0x21, 0x23
_STRP_ALT = (0x1D, 0x1F21)
_STRX, _ADDRX = (0x1A, 0x25, 0x26, 0x27, 0x28), (0x1B, 0x29, 0x2A, 0x2B, 0x2C)
_FORMS_BY_SIZE = {
    0: (0x19,),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_FORM_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_LEB_FORMS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
_OFFSET_FORMS = (_STRP, 0x10, 0x17, _LINE_STRP, 0x1F20, *_STRP_ALT)
_UT_COMPILE, _UT_PARTIAL, _UT_SKELETON = 1, 3, 4
_RLE_END, _RLE_BASE_X, _RLE_X_X, _RLE_X_LENGTH, _RLE_OFFSETS, _RLE_BASE, _RLE_START_END, _RLE_START_LENGTH = range(8)
_DWARF64 = 0xFFFFFFFF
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
_MAX_STEPS = 500_000


@dataclass(frozen=True)
class Unit:
    offset: int
    """In `.debug_info`."""
    producer: str | None
    """The compiler and, from gcc or `clang -grecord-command-line`, its options."""
    language: str | None


def unit_at(elf: ElfFile, address: int, sysroot: str = "") -> Unit | None:
    entry = _entry_at(elf, address)
    return _unit(entry, sysroot) if entry else None


def units(elf: ElfFile, sysroot: str = "") -> list[Unit]:
    """All of them; none if they are damaged or too many."""
    steps = iter(range(_MAX_STEPS))
    try:
        offsets = [offset for offset, _, _, _ in islice(_tables(elf, ".debug_info"), _MAX_UNITS + 1)]
        return [_unit(_Entry(elf, at, steps), sysroot) for at in offsets] if len(offsets) <= _MAX_UNITS else []
    except ValueError:
        return []


def _unit(entry: "_Entry", sysroot: str) -> Unit:
    try:
        producer = entry.text(_AT_PRODUCER, sysroot)
    except ValueError:
        producer = None
    # Zig's units are marked as C.
    language = "zig" if (producer or "").startswith("zig ") else _LANGUAGES.get(entry.values.get(_AT_LANGUAGE, 0))
    return Unit(entry.offset, producer, language)


@lru_cache(maxsize=16)
def _entry_at(elf: ElfFile, address: int) -> "_Entry | None":
    steps = iter(range(_MAX_STEPS))
    indexed = set()
    try:
        for offset, spans in _index(elf):
            # The linker moves code that it discards to address 0.
            if any(start and start <= address < start + size for start, size in spans):
                return _Entry(elf, offset, steps)
            indexed.add(offset)
        # clang writes no index.
        for offset, _, _, _ in islice(_tables(elf, ".debug_info"), _MAX_UNITS):
            if offset not in indexed:
                entry = _Entry(elf, offset, steps)
                if any(start > 1 and start <= address < end for start, end in entry.spans()):
                    return entry
    except ValueError:
        pass
    return None


def _tables(elf: ElfFile, name: str, start: int = 0) -> Iterator[tuple[int, int, int, Cursor]]:
    """Of each table of a section: its start, its end, the size of its offsets, and what follows its length."""
    data = debug_section(elf, name)
    while start < len(data):
        cursor = Cursor(data, start, elf.header.order)
        length, offset_size = cursor.number(4), 4
        if length == _DWARF64:
            length, offset_size = cursor.number(8), 8
        end = cursor.at + length
        yield start, end, offset_size, cursor
        start = end


def _index(elf: ElfFile) -> Iterator[tuple[int, Iterator[tuple[int, ...]]]]:
    pair = struct.Struct(elf.header.order + 2 * elf.header.word)
    for start, end, offset_size, cursor in islice(_tables(elf, ".debug_aranges"), _MAX_STEPS):
        _version, unit, _sizes = cursor.number(2), cursor.number(offset_size), cursor.take(2)
        cursor.take(-(cursor.at - start) % pair.size)
        yield unit, pair.iter_unpack(cursor.take((end - cursor.at) // pair.size * pair.size))


class _Entry:
    """A unit's first entry. `steps` bounds the work of one search, whatever loops damaged data describes."""

    def __init__(self, elf: ElfFile, offset: int, steps: Iterator[int]) -> None:
        self._elf, self.offset, self._steps = elf, offset, steps
        self.values: dict[int, int] = {}
        self._forms: dict[int, int] = {}
        table = next(_tables(elf, ".debug_info", offset), None)
        if table is None:
            raise ValueError("no such unit")
        _, _, self._offset_size, cursor = table
        self._version = cursor.number(2)
        if self._version >= 5:
            kind, self._word, abbreviations = cursor.number(1), cursor.number(1), cursor.number(self._offset_size)
            cursor.take(8 if kind == _UT_SKELETON else 0)
        else:
            kind, abbreviations, self._word = _UT_COMPILE, cursor.number(self._offset_size), cursor.number(1)
        if kind in (_UT_COMPILE, _UT_PARTIAL, _UT_SKELETON):
            for name, form, constant in self._abbreviation(abbreviations, cursor.leb()):
                self._forms[name] = form
                self.values[name] = constant if form == _IMPLICIT_CONST else self._value(cursor, form)

    def text(self, name: int, sysroot: str) -> str | None:
        form, value = self._forms.get(name), self.values.get(name, 0)
        if form in _STRX:
            form, value = _STRP, self._row(".debug_str_offsets", _AT_STR_OFFSETS_BASE, value, self._offset_size)
        if form in _STRP_ALT and (common := _supplement(self._elf, sysroot)):
            return Cursor(debug_section(common, ".debug_str"), value, common.header.order).string()
        section = {_STRING: ".debug_info", _STRP: ".debug_str", _LINE_STRP: ".debug_line_str"}.get(form or 0)
        return self._cursor(section, value).string() if section else None

    def spans(self) -> Iterator[tuple[int, int]]:
        low = self._address(_AT_LOW_PC)
        if _AT_HIGH_PC in self.values:
            absolute = self._forms[_AT_HIGH_PC] in (_ADDR, *_ADDRX)
            yield low, self._address(_AT_HIGH_PC) + (0 if absolute else low)
        elif _AT_RANGES in self.values:
            yield from self._range_list(low) if self._version >= 5 else self._old_range_list(low)

    def _old_range_list(self, base: int) -> Iterator[tuple[int, int]]:
        cursor = self._cursor(".debug_ranges", self.values[_AT_RANGES])
        while self._step():
            start, end = cursor.number(self._word), cursor.number(self._word)
            if start == end == 0:
                return
            if start == (1 << 8 * self._word) - 1:
                base = end
            else:
                yield base + start, base + end

    def _range_list(self, base: int) -> Iterator[tuple[int, int]]:
        at = self.values[_AT_RANGES]
        if self._forms[_AT_RANGES] == _RNGLISTX:
            at = self._row(".debug_rnglists", _AT_RNGLISTS_BASE, at, self._offset_size)
            at += self.values.get(_AT_RNGLISTS_BASE, 0)
        cursor = self._cursor(".debug_rnglists", at)

        def address(indexed: bool) -> int:
            return self._indexed_address(cursor.leb()) if indexed else cursor.number(self._word)

        while self._step() and (kind := cursor.number(1)) != _RLE_END:
            if kind in (_RLE_BASE_X, _RLE_BASE):
                base = address(kind == _RLE_BASE_X)
            elif kind in (_RLE_X_X, _RLE_START_END):
                yield address(kind == _RLE_X_X), address(kind == _RLE_X_X)
            elif kind in (_RLE_X_LENGTH, _RLE_START_LENGTH):
                start = address(kind == _RLE_X_LENGTH)
                yield start, start + cursor.leb()
            elif kind == _RLE_OFFSETS:
                yield base + cursor.leb(), base + cursor.leb()
            else:
                return

    def _abbreviation(self, table: int, code: int) -> list[tuple[int, int, int]]:
        cursor = self._cursor(".debug_abbrev", table)
        while code and (found := cursor.leb()):
            _tag, _has_children = cursor.leb(), cursor.take(1)
            attributes = []
            while self._step() and (pair := (cursor.leb(), cursor.leb())) != (0, 0):
                attributes.append((*pair, cursor.leb() if pair[1] == _IMPLICIT_CONST else 0))
            if found == code:
                return attributes
        return []

    def _value(self, cursor: Cursor, form: int) -> int:
        if form == _STRING:
            at, _ = cursor.at, cursor.string()
            return at
        if form in _LEB_FORMS:
            return cursor.leb()
        size = self._word if form == _ADDR else self._offset_size if form in _OFFSET_FORMS else _FORM_SIZES.get(form)
        if size is None:
            raise ValueError("not a form of a unit's attributes")
        return cursor.number(size)

    def _address(self, name: int) -> int:
        value = self.values.get(name, 0)
        return self._indexed_address(value) if self._forms.get(name) in _ADDRX else value

    def _indexed_address(self, index: int) -> int:
        return self._row(".debug_addr", _AT_ADDR_BASE, index, self._word)

    def _row(self, section: str, base: int, index: int, size: int) -> int:
        return self._cursor(section, self.values.get(base, 0) + index * size).number(size)

    def _cursor(self, section: str, at: int) -> Cursor:
        return Cursor(debug_section(self._elf, section), at, self._elf.header.order)

    def _step(self) -> bool:
        if next(self._steps, None) is None:
            raise ValueError("too much to search")
        return True


@lru_cache(maxsize=4)
def _supplement(elf: ElfFile, sysroot: str) -> ElfFile | None:
    """The file into which dwz moved what the debug files of a package have in common."""
    link = elf.section(".gnu_debugaltlink")
    name, _, build_id = elf.contents(link).partition(b"\0") if link else (b"", b"", b"")
    path = os.fsdecode(name)
    try:
        folder = os.path.dirname(os.path.realpath(elf.path))
        common = ElfFile(sysroot + path if os.path.isabs(path) else os.path.join(folder, path))
    except InputError:
        return None
    return common if common.build_id == build_id.hex() else None
