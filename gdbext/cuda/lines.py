"""Source lines in a cubin. `-lineinfo` writes no units, so each line table is searched in turn."""

import re

from gdbext.elf.file import ElfFile
from gdbext.elf.forms import tables
from gdbext.elf.lines import LineRow, LineTable, SourceLine

__all__ = ["line_at"]

_TOOLKIT_HEADER = re.compile(r"/(targets/[^/]+|cuda[^/]*|cu\d+)/include/|/(sm_\d+_\w+|device_\w*functions)\.hpp$")


def line_at(cubin: ElfFile, address: int) -> SourceLine | None:
    """In what is inlined from the toolkit's headers, such as `atomicAdd`, the line that called it."""
    try:
        for table in tables(cubin, ".debug_line"):
            lines = LineTable(cubin, table)
            for rows in lines.sequences_at(address):
                return _outside_toolkit(lines, rows, [row for row in rows if row.address <= address][-1])
    except ValueError:
        pass
    return None


def _outside_toolkit(lines: LineTable, rows: list[LineRow], row: LineRow) -> SourceLine | None:
    for _ in rows:  # in a damaged table, calls may form a loop
        if not (0 < row.caller <= len(rows) and _TOOLKIT_HEADER.search(lines.path(row.file))):
            break
        row = rows[row.caller - 1]
    return lines.source_line(row.file, row.line)
