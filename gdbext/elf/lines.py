"""DWARF's line tables, versions 2 to 5 (DWARF 5, section 6.2), with NVIDIA's opcode for inlined calls.

Damaged data is a `ValueError`.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf import forms
from gdbext.elf.cursor import Cursor
from gdbext.elf.debug_sections import MAX_DWARF_BYTES
from gdbext.elf.file import ElfFile

__all__ = ["LineRow", "LineTable", "SourceLine"]

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _NEGATE_STMT, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 6, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _NVIDIA_INLINED_CALL = 1, 2, 0x90
_LNCT_PATH, _LNCT_DIRECTORY_INDEX = 1, 2


class SourceLine(NamedTuple):
    file: str
    line: int


class LineRow(NamedTuple):
    address: int
    file: int
    line: int
    is_statement: bool
    caller: int
    """In a cubin's inlined code, the row of the call, counted from 1 within the sequence."""


class LineTable:
    """One table of `.debug_line`. `working_folder` is where the compiler ran, which its unit records."""

    def __init__(self, elf: ElfFile, table: forms.Contribution, working_folder: str = "") -> None:
        self._elf, self._end, cursor = elf, table.end, table.cursor
        version = cursor.number(2)
        if not 2 <= version <= 5 or table.end - table.start > MAX_DWARF_BYTES:
            raise ValueError("an unknown version, or too large")
        address_size = cursor.take(2)[0] if version == 5 else elf.header.word_size
        self._format = forms.ValueFormat(version, table.offset_size, address_size)
        self._start = cursor.number(table.offset_size) + cursor.at
        self._step = cursor.take(2 if version >= 4 else 1)[0]
        self._default_is_statement = bool(cursor.number(1))
        self._line_base = int.from_bytes(cursor.take(1), "little", signed=True)
        self._line_range, self._first_special = cursor.take(2)
        if not self._line_range:
            raise ValueError("no range of lines")
        self._operands = cursor.take(self._first_special - 1)
        if version == 5:
            # The first folder is itself the working one.
            folders = [name for name, _ in self._paths(cursor)]
            folders[1:] = (os.path.join(working_folder, name) for name in folders[1:])
            files = dict(enumerate(self._paths(cursor)))
        else:
            folders = [os.path.join(working_folder, name) for name in ("", *iter(cursor.string, ""))]
            files = {}
            for number, name in enumerate(iter(cursor.string, ""), 1):
                folder, _time, _size = cursor.leb(), cursor.leb(), cursor.leb()
                files[number] = name, folder
        self._folders, self._files = folders, files

    def path(self, file: int) -> str:
        name, folder = self._files.get(file, ("", 0))
        if not name or folder >= len(self._folders):
            raise ValueError("no such file")
        return os.path.normpath(os.path.join(self._folders[folder], name))

    def source_line(self, file: int, line: int) -> SourceLine | None:
        """None for line 0, which marks code that no line of the source accounts for."""
        return SourceLine(self.path(file), line) if line > 0 else None

    def sequences_at(self, address: int) -> Iterator[list[LineRow]]:
        """The runs of rows that cover the address. The last row of each marks its end."""
        cursor = forms.cursor_in(self._elf, ".debug_line", self._start)
        while cursor.at < self._end:
            rows = list(self._sequence(cursor))
            if rows[0].address <= address < rows[-1].address:
                yield rows

    def _paths(self, cursor: Cursor) -> Iterator[tuple[str, int]]:
        """Version 5's list of folders or of files: each name, and the index of its folder."""
        fields = {cursor.leb(): cursor.leb() for _ in range(cursor.number(1))}
        for _ in range(cursor.leb()):
            if fields.get(_LNCT_PATH) not in (forms.STRING, *forms.STRING_SECTIONS):
                raise ValueError("a path that is no string")
            values = {kind: self._format.read(cursor, form) for kind, form in fields.items()}
            section = forms.STRING_SECTIONS.get(fields[_LNCT_PATH], ".debug_line")
            yield forms.cursor_in(self._elf, section, values[_LNCT_PATH]).string(), values.get(_LNCT_DIRECTORY_INDEX, 0)

    def _sequence(self, cursor: Cursor) -> Iterator[LineRow]:
        address, file, line, is_statement, caller = 0, 1, 1, self._default_is_statement, 0
        while cursor.at < self._end:
            opcode = cursor.number(1)
            if opcode >= self._first_special:
                steps, lines = divmod(opcode - self._first_special, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
                yield LineRow(address, file, line, is_statement, caller)
            elif opcode == 0:
                extended = Cursor(cursor.take(cursor.leb()), 0, self._elf.header.order)
                kind = extended.number(1)
                if kind == _END_SEQUENCE:
                    yield LineRow(address, file, line, is_statement, caller)
                    return
                if kind == _SET_ADDRESS:
                    address = extended.number(len(extended.data) - 1)
                elif kind == _NVIDIA_INLINED_CALL:
                    caller = extended.leb()
            elif opcode == _COPY:
                yield LineRow(address, file, line, is_statement, caller)
            elif opcode == _ADVANCE_PC:
                address += cursor.leb() * self._step
            elif opcode == _ADVANCE_LINE:
                line += cursor.signed_leb()
            elif opcode == _SET_FILE:
                file = cursor.leb()
            elif opcode == _NEGATE_STMT:
                is_statement = not is_statement
            elif opcode == _CONST_ADD_PC:
                address += (255 - self._first_special) // self._line_range * self._step
            elif opcode == _FIXED_ADVANCE_PC:
                address += cursor.number(2)
            else:
                for _ in range(self._operands[opcode - 1]):
                    cursor.leb()
        raise ValueError("a sequence without an end")
