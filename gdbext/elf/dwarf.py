"""The source line at an address, from DWARF."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from gdbext.elf.entries import Budget, Entry, UnitReader
from gdbext.elf.file import ElfFile
from gdbext.elf.forms import tables
from gdbext.elf.lines import LineRow, LineTable, SourceLine
from gdbext.elf.units import unit_at

__all__ = ["is_toolchain_source", "source_line_at"]

_TOOLCHAIN_SOURCE = re.compile(r"intrin\.h$|/arm_(neon|sve|acle)\.h$|/riscv_vector\.h$|/include/c\+\+/|^/rustc/")
_AT_STMT_LIST, _AT_COMP_DIR, _AT_RANGES, _AT_CALL_FILE, _AT_CALL_LINE = 0x10, 0x1B, 0x55, 0x58, 0x59
_TAG_LEXICAL_BLOCK, _TAG_INLINED_SUBROUTINE, _TAG_SUBPROGRAM = 0x0B, 0x1D, 0x2E
_MAX_STEPS = 10_000_000


@lru_cache(maxsize=16)
def source_line_at(elf: ElfFile, address: int) -> SourceLine | None:
    """In what is inlined from the toolchain's own source, the line that called it."""
    try:
        lines = _source_lines(elf, address)
        innermost = next(lines, None)
        if innermost is None:
            return None
        return next((line for line in chain([innermost], lines) if not is_toolchain_source(line.file)), innermost)
    except ValueError:
        return None


def is_toolchain_source(path: str) -> bool:
    """An intrinsic is inlined from the compiler's own header; the line that matters is the one that used it."""
    return bool(_TOOLCHAIN_SOURCE.search(path))


def _source_lines(elf: ElfFile, address: int) -> Iterator[SourceLine]:
    """The line at the address, then that of each inlined call that leads to it, from the innermost outwards."""
    found = unit_at(elf, address)
    unit = UnitReader(elf, found.offset, Budget(_MAX_STEPS)) if found else None
    if unit is None or _AT_STMT_LIST not in unit.root.values:
        return
    table = next(tables(elf, ".debug_line", unit.root.values[_AT_STMT_LIST]), None)
    lines = LineTable(elf, table, unit.text(unit.root, _AT_COMP_DIR) or "") if table else None
    if lines and (row := _row_at(lines, address)) and (innermost := lines.source_line(row.file, row.line)):
        yield innermost
        calls = [scope.values for scope in reversed(_scopes_at(unit, address)) if _AT_CALL_LINE in scope.values]
        yield from filter(None, (lines.source_line(call.get(_AT_CALL_FILE, 0), call[_AT_CALL_LINE]) for call in calls))


def _row_at(lines: LineTable, address: int) -> LineRow | None:
    for rows in lines.sequences_at(address):
        # The linker moves code that it discards to address 0.
        if rows[0].address:
            start = max(row.address for row in rows if row.address <= address)
            here = [row for row in rows if row.address == start]
            # Of several rows for one address, gdb shows the last that starts a statement.
            return ([row for row in here if row.is_statement] or here)[-1]
    return None


def _scopes_at(unit: UnitReader, address: int) -> list[Entry]:
    """The function that holds the address, then the blocks and inlined calls that hold it, from the outermost."""
    enclosing: list[Entry] = []
    deepest: list[Entry] = []
    for entry in unit.entries({_TAG_SUBPROGRAM, _TAG_INLINED_SUBROUTINE, _TAG_LEXICAL_BLOCK}):
        if enclosing and entry.depth <= enclosing[0].depth:
            break
        while enclosing and entry.depth <= enclosing[-1].depth:
            enclosing.pop()
        in_scope = entry.tag == _TAG_SUBPROGRAM or (enclosing and entry.depth == enclosing[-1].depth + 1)
        if in_scope and _covers(unit, entry, address):
            enclosing.append(entry)
            deepest = list(enclosing)
    return deepest


def _covers(unit: UnitReader, entry: Entry, address: int) -> bool:
    # gcc gives an inlined intrinsic one empty range, at the address of its instruction.
    least = 0 if _AT_RANGES in entry.values else 1
    return any(start and start <= address < max(end, start + least) for start, end in unit.spans(entry))
