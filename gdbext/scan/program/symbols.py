"""What a symbol table says about a file's code."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import ET_REL
from gdbext.elf.symbols import STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, SymbolTable
from gdbext.scan.program.layout import Layout, Root

__all__ = ["MODULE_INIT", "note_symbols"]

MODULE_INIT = (b"PyInit_", b"PyInitU_", b"PyModExport_")


def note_symbols(layout: Layout, elf: ElfFile, table: SymbolTable, base_of: Callable[[int], int | None]) -> None:
    """`base_of` maps a section index to the base address of its symbols, or to None if the section is not code."""
    marks = []
    has_marks = layout.arch in ("arm", "aarch64", "riscv64")
    for name, value, size, kind, section in table.rows():
        if (base := base_of(section)) is None:
            if kind == STT_OBJECT and size and elf.header.type != ET_REL:
                layout.variables[value] = size
            continue
        if kind == STT_FUNC:
            layout.add_function(base + value, size)
        elif kind == STT_GNU_IFUNC:
            layout.roots[layout.add_function(base + value, size)] = Root.RESOLVER
        elif kind == STT_OBJECT and size:
            layout.not_code.append((base + value, base + value + size))
        elif kind == STT_NOTYPE and has_marks and (mark := elf.read_at(name, 2))[:1] == b"$":
            marks.append((base + value, section, mark))
    # Mapping symbols: $a starts Arm code, $t Thumb code, $d data. Only data that ends at a function's start is noted;
    # a literal pool inside a function is found later. On 32-bit Arm its addresses must stay with the function.
    marks.sort()
    ends = sorted(end for start, end in layout.functions.items() if end > start) if layout.arch == "arm" else []
    for (start, section, mark), (end, following, _) in pairwise(marks):
        if mark in (b"$a", b"$t"):
            layout.thumb[start] = mark == b"$t"
        elif mark == b"$d" and section == following and end in layout.functions:
            is_pool = bisect_right(ends, start) < bisect_right(ends, end)
            layout.not_code += [] if is_pool else [(start, end)]
