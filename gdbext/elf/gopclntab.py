"""Go's own function table, all that a stripped Go program has. Layouts are those of the runtime's `pcHeader`."""

import struct
from bisect import bisect_right
from typing import NamedTuple

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import Section

__all__ = ["go_function_at", "go_function_starts", "go_table"]

_GO_1_16, _GO_1_18, _GO_1_20 = 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1
_PREFIX_SIZE = 8  # magic, padding, instruction quantum, pointer size


def go_table(elf: ElfFile) -> Section | None:
    return elf.section(".gopclntab") or elf.section(".data.rel.ro.gopclntab")


def go_function_at(elf: ElfFile, address: int) -> tuple[str, int, int] | None:
    """Name, start and size. The size includes the padding before the next function."""
    try:
        table = _read(elf)
        if table is None:
            return None
        index = bisect_right(range(table.size + 1), address, key=table.entry) - 1
        if not 0 <= index < table.size:
            return None
        return table.name(index), table.entry(index), table.entry(index + 1) - table.entry(index)
    except (struct.error, OverflowError):
        return None


def go_function_starts(elf: ElfFile) -> list[int]:
    """The last is where the last function ends."""
    try:
        return [table.entry(index) for index in range(table.size + 1)] if (table := _read(elf)) else []
    except (struct.error, OverflowError):
        return []


class _Table(NamedTuple):
    elf: ElfFile
    size: int
    text: int
    names: int
    functions: int
    field: str

    def _row(self, index: int) -> tuple[int, ...]:
        row = self.elf.header.order + 2 * self.field
        return struct.unpack_from(row, self.elf.data, self.functions + index * struct.calcsize(row))

    def entry(self, index: int) -> int:
        return self.text + self._row(index)[0]

    def name(self, index: int) -> str:
        details = self.functions + self._row(index)[1]
        _, name = struct.unpack_from(f"{self.elf.header.order}{self.field}I", self.elf.data, details)
        return self.elf.string_at(self.names + name)


def _read(elf: ElfFile) -> _Table | None:
    section = go_table(elf)
    if section is None:
        return None
    order, word, start = elf.header.order, elf.header.word, section.offset
    (magic,) = struct.unpack_from(order + "I", elf.data, start)
    if magic in (_GO_1_18, _GO_1_20):
        size, _, text, names, *_, functions = struct.unpack_from(f"{order}8{word}", elf.data, start + _PREFIX_SIZE)
        if not text and (code := elf.section(".text")):  # left for the loader to fill in
            text = code.address
        return _Table(elf, size, text, start + names, start + functions, "I")
    if magic == _GO_1_16:
        size, _, names, *_, functions = struct.unpack_from(f"{order}7{word}", elf.data, start + _PREFIX_SIZE)
        return _Table(elf, size, 0, start + names, start + functions, word)
    return None
