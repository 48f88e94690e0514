"""The debugging information entries of one compilation unit. Numbers and layouts are those of DWARF 5, chapter 7.

Entries are read in place and only as far as they are asked for. Damaged data is a `ValueError`.
"""

import os
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

from gdbext.elf import forms
from gdbext.elf.cursor import Cursor
from gdbext.elf.file import ElfFile
from gdbext.errors import InputError

__all__ = ["Budget", "Entry", "UnitReader"]

_AT_LOW_PC, _AT_HIGH_PC, _AT_RANGES = 0x11, 0x12, 0x55
_AT_STR_OFFSETS_BASE, _AT_ADDR_BASE, _AT_RNGLISTS_BASE = 0x72, 0x73, 0x74
_UT_COMPILE, _UT_PARTIAL, _UT_SKELETON = 1, 3, 4
_RLE_END, _RLE_BASE_X, _RLE_X_X, _RLE_X_LENGTH, _RLE_OFFSETS, _RLE_BASE, _RLE_START_END, _RLE_START_LENGTH = range(8)


class Budget:
    """Bounds the work of one search, whatever loops damaged data describes."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> bool:
        self._left -= steps
        if self._left < 0:
            raise ValueError("too much to search")
        return True


class Entry(NamedTuple):
    tag: int
    depth: int
    values: dict[int, int]
    """By attribute, as `ValueFormat.read` gives them."""
    forms: dict[int, int]


class _Abbreviation(NamedTuple):
    tag: int
    has_children: int
    forms: dict[int, int]
    constants: dict[int, int]
    size: int | None
    """Of an entry's values, where that is fixed: such an entry is passed over without being read."""


class UnitReader:
    """The unit at `offset` in `.debug_info`. `root` is its own entry, which is empty for a unit of types."""

    def __init__(self, elf: ElfFile, offset: int, budget: Budget) -> None:
        self._elf, self.offset, self._budget = elf, offset, budget
        table = next(forms.tables(elf, ".debug_info", offset), None)
        if table is None:
            raise ValueError("no such unit")
        cursor, version = table.cursor, table.cursor.number(2)
        if version >= 5:
            kind, address_size, abbreviations = cursor.number(1), cursor.number(1), cursor.number(table.offset_size)
            cursor.take(8 if kind == _UT_SKELETON else 0)
        else:
            kind, abbreviations, address_size = _UT_COMPILE, cursor.number(table.offset_size), cursor.number(1)
        self._format = forms.ValueFormat(version, table.offset_size, address_size)
        self._start, self._end = cursor.at, table.end if kind in (_UT_COMPILE, _UT_PARTIAL, _UT_SKELETON) else 0
        self._abbreviations: dict[int, _Abbreviation] = {}
        self._next_abbreviation = self._cursor(".debug_abbrev", abbreviations)
        self.root = next(self.entries(), Entry(0, 0, {}, {}))

    def entries(self, tags: Container[int] | None = None) -> Iterator[Entry]:
        """Those with one of `tags`, or all; each comes before its children."""
        cursor, depth = self._cursor(".debug_info", self._start), 0
        while cursor.at < self._end and self._budget.spend():
            code = cursor.leb()
            if code == 0:
                depth -= 1
                continue
            layout = self._abbreviations.get(code) or self._abbreviation(code)
            wanted = tags is None or layout.tag in tags
            if wanted or layout.size is None:
                self._budget.spend(len(layout.forms))
                values = {name: self._format.read(cursor, form) for name, form in layout.forms.items()}
                if wanted:
                    yield Entry(layout.tag, depth, values | layout.constants, layout.forms)
            else:
                cursor.at += layout.size
            depth += layout.has_children

    def text(self, entry: Entry, attribute: int, sysroot: str = "") -> str | None:
        form, value = entry.forms.get(attribute, 0), entry.values.get(attribute, 0)
        if form in forms.STRX:
            form = forms.STRP
            value = self._indexed(".debug_str_offsets", _AT_STR_OFFSETS_BASE, value, self._format.offset_size)
        if form in forms.STRP_ALT and (common := _supplement(self._elf, sysroot)):
            return forms.cursor_in(common, ".debug_str", value).string()
        section = ".debug_info" if form == forms.STRING else forms.STRING_SECTIONS.get(form)
        return self._cursor(section, value).string() if section else None

    def spans(self, entry: Entry) -> Iterator[tuple[int, int]]:
        """The start and the end of each range of the entry's code."""
        if _AT_HIGH_PC in entry.values:
            low, absolute = self._address(entry, _AT_LOW_PC), entry.forms[_AT_HIGH_PC] in (forms.ADDR, *forms.ADDRX)
            yield low, self._address(entry, _AT_HIGH_PC) + (0 if absolute else low)
        elif _AT_RANGES in entry.values:
            read = self._range_list if self._format.version >= 5 else self._old_range_list
            yield from read(entry, self._address(self.root, _AT_LOW_PC))

    def _old_range_list(self, entry: Entry, base: int) -> Iterator[tuple[int, int]]:
        cursor, size = self._cursor(".debug_ranges", entry.values[_AT_RANGES]), self._format.address_size
        while self._budget.spend():
            start, end = cursor.number(size), cursor.number(size)
            if start == end == 0:
                return
            if start == (1 << 8 * size) - 1:
                base = end
            else:
                yield base + start, base + end

    def _range_list(self, entry: Entry, base: int) -> Iterator[tuple[int, int]]:
        at = entry.values[_AT_RANGES]
        if entry.forms[_AT_RANGES] == forms.RNGLISTX:
            at = self._indexed(".debug_rnglists", _AT_RNGLISTS_BASE, at, self._format.offset_size)
            at += self.root.values.get(_AT_RNGLISTS_BASE, 0)
        cursor = self._cursor(".debug_rnglists", at)

        def address(indexed: bool) -> int:
            return self._indexed_address(cursor.leb()) if indexed else cursor.number(self._format.address_size)

        while self._budget.spend() and (kind := cursor.number(1)) != _RLE_END:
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

    def _abbreviation(self, code: int) -> _Abbreviation:
        """Reads on in the table of abbreviations, as far as this one."""
        cursor = self._next_abbreviation
        while code not in self._abbreviations:
            found, tag, has_children = cursor.leb(), cursor.leb(), cursor.number(1)
            if found == 0:
                raise ValueError("no such abbreviation")
            by_name, constants = {}, {}
            while self._budget.spend() and (pair := (cursor.leb(), cursor.leb())) != (0, 0):
                name, by_name[name] = pair
                if by_name[name] == forms.IMPLICIT_CONST:
                    constants[name] = cursor.signed_leb()
            sizes = [self._format.size(form) for form in by_name.values()]
            size = None if None in sizes else sum(filter(None, sizes))
            self._abbreviations[found] = _Abbreviation(tag, has_children, by_name, constants, size)
        return self._abbreviations[code]

    def _address(self, entry: Entry, attribute: int) -> int:
        value = entry.values.get(attribute, 0)
        return self._indexed_address(value) if entry.forms.get(attribute) in forms.ADDRX else value

    def _indexed_address(self, index: int) -> int:
        return self._indexed(".debug_addr", _AT_ADDR_BASE, index, self._format.address_size)

    def _indexed(self, section: str, base: int, index: int, size: int) -> int:
        """An item of the unit's array in `section`, which starts where the root's attribute `base` says."""
        return self._cursor(section, self.root.values.get(base, 0) + index * size).number(size)

    def _cursor(self, section: str, at: int) -> Cursor:
        return forms.cursor_in(self._elf, section, at)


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
