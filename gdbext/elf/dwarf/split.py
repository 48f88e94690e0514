"""Finds the unit that `-gsplit-dwarf` left out of a binary: in a `.dwo` file, or in the `.dwp` package beside it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from gdbext.elf.debug_file import Finder
from gdbext.elf.dwarf.forms import cursor_in, tables
from gdbext.elf.file import ElfFile
from gdbext.errors import InputError

__all__ = ["split_candidates"]

# DW_SECT_*, of DWARF 5, table 7.1. In GNU's version 2 of the index 8 is the macros, but DWARF 4 has no rnglists.
_SECTIONS = {1: ".debug_info", 3: ".debug_abbrev", 6: ".debug_str_offsets", 8: ".debug_rnglists"}
_MAX_UNITS = 1000
_MAX_PROBES = 1000
_MAX_COLUMNS = 16


def split_candidates(binary: str, dwo: str, dwo_id: int, finder: Finder) -> Iterator[tuple[ElfFile, Mapping[str, int]]]:
    """Each file that may hold the unit, with where the unit's part of each section starts."""
    beside = os.path.join(os.path.dirname(binary), os.path.basename(dwo))
    for path in dict.fromkeys([dwo, *(root + dwo for root in finder.sysroots), beside, f"{binary}.dwp"]):
        with suppress(InputError, ValueError):
            elf = ElfFile(path)
            if elf.section(".debug_cu_index"):
                yield elf, _in_package(elf, dwo_id)
            else:
                units = islice(tables(elf, ".debug_info.dwo"), _MAX_UNITS)
                yield from ((elf, {".debug_info": unit.start}) for unit in units)


def _in_package(elf: ElfFile, dwo_id: int) -> dict[str, int]:
    """From the package's hash table (DWARF 5, section 7.3.5.3)."""
    header = cursor_in(elf, ".debug_cu_index", 0)
    _version, columns, _units, slots = (header.number(4) for _ in range(4))
    ids, rows, offsets = header.at, header.at + 8 * slots, header.at + 12 * slots

    def item(array: int, index: int, size: int = 4) -> int:
        return cursor_in(elf, ".debug_cu_index", array + index * size).number(size)

    for probe in range(min(slots, _MAX_PROBES)):
        slot = (dwo_id + probe * (dwo_id >> 32 | 1)) % slots
        if item(ids, slot, 8) == dwo_id:
            # Row 0 of the offsets names each column's section.
            row = item(rows, slot) * columns
            starts = {
                item(offsets, column): item(offsets, row + column) for column in range(min(columns, _MAX_COLUMNS))
            }
            return {name: starts.get(number, 0) for number, name in _SECTIONS.items()}
    raise ValueError("no such unit")
