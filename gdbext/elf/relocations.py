"""Dynamic relocations: what the loader writes into a file's slots."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf.file import ElfFile
from gdbext.elf.symbols import SymbolTable, symbol_tables

__all__ = ["Relocation", "has_ifunc", "imported_at", "relocations"]

_SHT_RELA, _SHT_REL = 4, 9
_STT_GNU_IFUNC = 10
_IRELATIVE = {"x86_64": 37, "i386": 42, "aarch64": 1032, "arm": 160, "riscv64": 58}


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: int
    addend: int | None
    """None where the slot itself holds it."""


def relocations(elf: ElfFile) -> Iterator[Relocation]:
    header = elf.header
    type_bits = 32 if header.word_size == 8 else 8
    for section in (s for s in elf.sections if s.allocated and s.type in (_SHT_RELA, _SHT_REL)):
        row = struct.Struct(header.order + 2 * header.word + (header.word.lower() if section.type == _SHT_RELA else ""))
        data = elf.contents(section)
        for address, info, *addend in row.iter_unpack(data[: len(data) - len(data) % row.size]):
            yield Relocation(address, info & ((1 << type_bits) - 1), info >> type_bits, addend[0] if addend else None)


def imported_at(elf: ElfFile, slots: set[int]) -> dict[int, str]:
    """The name of the symbol that the loader puts into each of these slots."""
    table = _dynamic_symbols(elf)
    found = (r for r in relocations(elf) if r.address in slots and table and 0 < r.symbol < len(table))
    return {r.address: elf.string_at(table[r.symbol].name_offset) for r in found if table} if slots else {}


def has_ifunc(elf: ElfFile) -> bool:
    irelative = _IRELATIVE.get(elf.header.machine.name)
    defined = (s for s in _dynamic_symbols(elf) or () if s.section)
    return any(s.type == _STT_GNU_IFUNC for s in defined) or any(r.type == irelative for r in relocations(elf))


def _dynamic_symbols(elf: ElfFile) -> SymbolTable | None:
    return next((table for table in symbol_tables(elf) if table.dynamic), None)
