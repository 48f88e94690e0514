"""A cubin's line table: DWARF 2 to 4, section 6.2, with NVIDIA's opcode for inlined calls.

pyelftools reaches a line table only through its unit in `.debug_info`, which `-lineinfo` does not write.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf.cursor import Cursor

__all__ = ["SourceLine", "line_at"]

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _NVIDIA_INLINED_CALL = 1, 2, 0x90
_TOOLKIT_HEADER = re.compile(r"/(targets/[^/]+|cuda[^/]*|cu\d+)/include/|/(sm_\d+_\w+|device_\w*functions)\.hpp$")


class SourceLine(NamedTuple):
    file: str
    line: int


class _Row(NamedTuple):
    address: int
    file: int
    line: int
    caller: int
    """For inlined code, the row of the call, counted from 1 within the sequence."""


def line_at(table: memoryview, address: int) -> SourceLine | None:
    """In what is inlined from the toolkit's headers, such as `atomicAdd`, the line that called it."""
    cursor = Cursor(table, 0, "<")
    try:
        while cursor.at < len(table):
            program = _Program(Cursor(cursor.take(cursor.number(4)), 0, "<"))
            for rows in program.sequences():
                if rows[0].address <= address < rows[-1].address:
                    return program.source(rows, [row for row in rows if row.address <= address][-1])
    except (ValueError, LookupError, ZeroDivisionError):
        pass
    return None


class _Program:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        version = cursor.number(2)
        if not 2 <= version <= 4:
            raise ValueError("unknown version")
        start = cursor.number(4) + cursor.at
        self._step = cursor.number(1)
        cursor.take(2 if version == 4 else 1)
        self._line_base = int.from_bytes(cursor.take(1), "little", signed=True)
        self._line_range, self._first_special = cursor.take(2)
        self._operands = cursor.take(self._first_special - 1)
        folders = ["", *iter(cursor.string, "")]
        self._files: dict[int, str] = {}
        for number, name in enumerate(iter(cursor.string, ""), 1):
            folder, _time, _size = cursor.leb(), cursor.leb(), cursor.leb()
            self._files[number] = os.path.normpath(os.path.join(folders[folder], name))
        cursor.at = start

    def source(self, rows: list[_Row], row: _Row) -> SourceLine | None:
        for _ in rows:
            if not (0 < row.caller <= len(rows) and _TOOLKIT_HEADER.search(self._files[row.file])):
                break
            row = rows[row.caller - 1]
        return SourceLine(self._files[row.file], row.line) if row.line > 0 else None

    def sequences(self) -> Iterator[list[_Row]]:
        while self._cursor.at < len(self._cursor.data):
            yield list(self._sequence())

    def _sequence(self) -> Iterator[_Row]:
        cursor = self._cursor
        address, file, line, caller = 0, 1, 1, 0
        while True:
            opcode = cursor.number(1)
            if opcode >= self._first_special:
                steps, lines = divmod(opcode - self._first_special, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
                yield _Row(address, file, line, caller)
            elif opcode == 0:
                extended = Cursor(cursor.take(cursor.leb()), 0, "<")
                kind = extended.number(1)
                if kind == _END_SEQUENCE:
                    yield _Row(address, file, line, caller)
                    return
                if kind == _SET_ADDRESS:
                    address = extended.number(len(extended.data) - 1)
                elif kind == _NVIDIA_INLINED_CALL:
                    caller = extended.leb()
            elif opcode == _COPY:
                yield _Row(address, file, line, caller)
            elif opcode == _ADVANCE_PC:
                address += cursor.leb() * self._step
            elif opcode == _ADVANCE_LINE:
                line += _signed_leb(cursor)
            elif opcode == _SET_FILE:
                file = cursor.leb()
            elif opcode == _CONST_ADD_PC:
                address += (255 - self._first_special) // self._line_range * self._step
            elif opcode == _FIXED_ADVANCE_PC:
                address += cursor.number(2)
            else:
                for _ in range(self._operands[opcode - 1]):
                    cursor.leb()


def _signed_leb(cursor: Cursor) -> int:
    start = cursor.at
    value = cursor.leb()
    bits = 7 * (cursor.at - start)
    return value - (value >> bits - 1 << bits)
