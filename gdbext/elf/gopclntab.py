"""Go's own function table, all that a stripped Go program has. Layouts are those of the runtime's `pcHeader`."""

import struct
from bisect import bisect_right
from typing import NamedTuple

from gdbext.elf.cursor import Cursor
from gdbext.elf.file import ElfFile
from gdbext.elf.headers import Section

__all__ = ["go_function_at", "go_function_starts", "go_line_at", "go_table"]

_GO_1_16, _GO_1_18, _GO_1_20 = 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1
_PREFIX_SIZE = 8  # magic, padding, instruction quantum, pointer size
# The 32-bit fields that follow the entry in the runtime's `_func`.
_NAME, _PCFILE, _PCLN, _CU_OFFSET = 0, 4, 5, 7
_NO_FILE = 0xFFFFFFFF
_MAX_STEPS = 1 << 20


def go_table(elf: ElfFile) -> Section | None:
    return elf.section(".gopclntab") or elf.section(".data.rel.ro.gopclntab")


def go_function_at(elf: ElfFile, address: int) -> tuple[str, int, int] | None:
    """Name, start and size. The size includes the padding before the next function."""
    try:
        table = _read(elf)
        if table is None or (index := table.index_at(address)) is None:
            return None
        return table.name(index), table.entry(index), table.entry(index + 1) - table.entry(index)
    except (struct.error, OverflowError):
        return None


def go_line_at(elf: ElfFile, address: int) -> tuple[str, int] | None:
    """The source file and line, as in Go's own tracebacks."""
    try:
        table = _read(elf)
        if table is None or (index := table.index_at(address)) is None:
            return None
        number, line = (table.value_at(index, field, address) for field in (_PCFILE, _PCLN))
        if number < 0 or line <= 0:
            return None
        name = table.number(table.units + 4 * (table.detail(index, _CU_OFFSET) + number))
        return (file, line) if name != _NO_FILE and (file := elf.string_at(table.files + name)) else None
    except (struct.error, OverflowError, ValueError):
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
    field: str
    quantum: int
    names: int
    units: int
    files: int
    values: int
    functions: int

    def _row(self, index: int) -> tuple[int, ...]:
        row = self.elf.header.order + 2 * self.field
        return struct.unpack_from(row, self.elf.data, self.functions + index * struct.calcsize(row))

    def entry(self, index: int) -> int:
        return self.text + self._row(index)[0]

    def index_at(self, address: int) -> int | None:
        index = bisect_right(range(self.size + 1), address, key=self.entry) - 1
        return index if 0 <= index < self.size else None

    def number(self, offset: int) -> int:
        return int(struct.unpack_from(self.elf.header.order + "I", self.elf.data, offset)[0])

    def detail(self, index: int, field: int) -> int:
        return self.number(self.functions + self._row(index)[1] + struct.calcsize(self.field) + 4 * field)

    def name(self, index: int) -> str:
        return self.elf.string_at(self.names + self.detail(index, _NAME))

    def value_at(self, index: int, field: int, address: int) -> int:
        """From a table of varint pairs: a change of the value, zigzag-encoded, and how much code has that value."""
        offset, pc, value = self.detail(index, field), self.entry(index), -1
        cursor = Cursor(self.elf.data, self.values + offset, self.elf.header.order)
        for step in range(_MAX_STEPS if offset else 0):
            change = cursor.leb()
            if step and not change:
                break
            value += ~(change >> 1) if change & 1 else change >> 1
            pc += cursor.leb() * self.quantum
            if address < pc:
                return value
        return -1


def _read(elf: ElfFile) -> _Table | None:
    section = go_table(elf)
    if section is None:
        return None
    order, word, start = elf.header.order, elf.header.word, section.offset
    magic, quantum = struct.unpack_from(f"{order}I2xB", elf.data, start)
    if magic in (_GO_1_18, _GO_1_20):
        size, _, text, *parts = struct.unpack_from(f"{order}8{word}", elf.data, start + _PREFIX_SIZE)
        if not text and (code := elf.section(".text")):  # left for the loader to fill in
            text = code.address
        return _Table(elf, size, text, "I", quantum, *(start + part for part in parts))
    if magic == _GO_1_16:
        size, _, *parts = struct.unpack_from(f"{order}7{word}", elf.data, start + _PREFIX_SIZE)
        return _Table(elf, size, 0, word, quantum, *(start + part for part in parts))
    return None
