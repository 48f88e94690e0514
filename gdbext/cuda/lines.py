"""The functions and source lines at an address in a cubin."""

from collections.abc import Iterator
from contextlib import suppress

from gdbext.elf.dwarf.calls import calls_in_unit
from gdbext.elf.dwarf.entries import unit_bounds
from gdbext.elf.dwarf.forms import tables
from gdbext.elf.dwarf.lines import MAX_INLINED_CALLS, InlinedCall, LineRow, LineTable
from gdbext.elf.file import ElfFile

__all__ = ["device_calls_at"]


def device_calls_at(cubin: ElfFile, address: int, function: str) -> tuple[InlinedCall, ...]:
    """Innermost first, out to `function`, which holds the address. Empty where no line table has the address."""
    # The units of `-G` do not say which addresses they cover, and `-lineinfo` writes none, so each is tried in turn.
    for offset, _ in unit_bounds(cubin):
        if len(calls := calls_in_unit(cubin, offset, address)) > 1:
            return calls
    with suppress(ValueError):
        for table in tables(cubin, ".debug_line"):
            lines = LineTable(cubin, table)
            for rows in lines.sequences_at(address):
                return tuple(_calls(lines, rows, [row for row in rows if row.address <= address][-1], function))
    return ()


def _calls(lines: LineTable, rows: list[LineRow], row: LineRow, function: str) -> Iterator[InlinedCall]:
    for _ in range(MAX_INLINED_CALLS):  # in a damaged table, calls may form a loop
        inlined = 0 < row.caller <= len(rows)
        yield InlinedCall(lines.inlined_name(row) if inlined else function, lines.source_line(row.file, row.line))
        if not inlined:
            return
        row = rows[row.caller - 1]
