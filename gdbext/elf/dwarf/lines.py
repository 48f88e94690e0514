"""DWARF's line tables, versions 2 to 5 (DWARF 5, section 6.2), with NVIDIA's opcode for inlined calls.

Damaged data is a `ValueError`.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf.cursor import Cursor
from gdbext.elf.dwarf import forms
from gdbext.elf.dwarf.replay import Replay
from gdbext.elf.dwarf.sections import MAX_DWARF_BYTES
from gdbext.elf.file import ElfFile

__all__ = ["MAX_INLINED_CALLS", "InlinedCall", "LineRow", "LineTable", "SourceLine"]

MAX_INLINED_CALLS = 256

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _NEGATE_STMT, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 6, 8, 9
_SET_COLUMN = 5
_END_SEQUENCE, _SET_ADDRESS, _NVIDIA_INLINED_CALL = 1, 2, 0x90
_LNCT_PATH, _LNCT_DIRECTORY_INDEX = 1, 2


class SourceLine(NamedTuple):
    file: str
    line: int


class InlinedCall(NamedTuple):
    """One function of those at an address, and the line that it has reached."""

    function: str | None
    """Mangled."""
    place: SourceLine | None


class LineRow(NamedTuple):
    address: int
    file: int
    line: int
    is_statement: bool
    caller: int
    """In a cubin's inlined code, the row of the call, counted from 1 within the sequence."""
    function: int
    """In such code, where `LineTable.inlined_name` finds the function's name."""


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
        # NVIDIA ends the header with where this table's names start in `.debug_str`.
        self._names = cursor.number(4) if self._start - cursor.at == 4 else 0
        self._index = Replay(self._bounds())

    def paths(self) -> Iterator[str]:
        return filter(None, map(self._path, self._files))

    def source_line(self, file: int, line: int) -> SourceLine | None:
        """None for line 0, which marks code that no line of the source accounts for."""
        path = self._path(file)
        return SourceLine(path, line) if path and line > 0 else None

    def inlined_name(self, row: LineRow) -> str:
        return forms.cursor_in(self._elf, ".debug_str", self._names + row.function).string()

    def sequences_at(self, address: int) -> Iterator[list[LineRow]]:
        """The runs of rows that cover the address. The last row of each marks its end."""
        for at, low, high in self._index:
            if low <= address < high:
                yield list(map(LineRow._make, self._sequence(forms.cursor_in(self._elf, ".debug_line", at))))

    def _bounds(self) -> Iterator[tuple[int, int, int]]:
        """Where each sequence is in the section, and its first and last address."""
        cursor = forms.cursor_in(self._elf, ".debug_line", self._start)
        while (at := cursor.at) < self._end:
            addresses = [row[0] for row in self._sequence(cursor)]
            yield at, addresses[0], addresses[-1]

    def _path(self, file: int) -> str | None:
        name, folder = self._files.get(file, ("", 0))
        known = name and folder < len(self._folders)
        return os.path.normpath(os.path.join(self._folders[folder], name)) if known else None

    def _paths(self, cursor: Cursor) -> Iterator[tuple[str, int]]:
        """Version 5's list of folders or of files: each name, and the index of its folder."""
        fields = {cursor.leb(): cursor.leb() for _ in range(cursor.number(1))}
        for _ in range(cursor.leb()):
            if fields.get(_LNCT_PATH) not in (forms.STRING, *forms.STRING_SECTIONS):
                raise ValueError("a path that is no string")
            values = {kind: self._format.read(cursor, form) for kind, form in fields.items()}
            section = forms.STRING_SECTIONS.get(fields[_LNCT_PATH], ".debug_line")
            yield forms.cursor_in(self._elf, section, values[_LNCT_PATH]).string(), values.get(_LNCT_DIRECTORY_INDEX, 0)

    def _sequence(self, cursor: Cursor) -> Iterator[tuple[int, int, int, bool, int, int]]:
        """The fields of each `LineRow`. A large unit has a million, so this loop avoids calls."""
        address, file, line, is_statement, caller, function = 0, 1, 1, self._default_is_statement, 0, 0
        data, end = cursor.data, min(self._end, len(cursor.data))
        while cursor.at < end:
            opcode = data[cursor.at]
            cursor.at += 1
            if opcode >= self._first_special:
                steps, lines = divmod(opcode - self._first_special, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
                yield address, file, line, is_statement, caller, function
            elif opcode == _SET_COLUMN:
                cursor.leb()
            elif opcode == 0:
                extended = Cursor(cursor.take(cursor.leb()), 0, self._elf.header.order)
                kind = extended.number(1)
                if kind == _END_SEQUENCE:
                    yield address, file, line, is_statement, caller, function
                    return
                if kind == _SET_ADDRESS:
                    address = extended.number(len(extended.data) - 1)
                elif kind == _NVIDIA_INLINED_CALL:
                    caller, function = extended.leb(), extended.leb()
            elif opcode == _COPY:
                yield address, file, line, is_statement, caller, function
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
