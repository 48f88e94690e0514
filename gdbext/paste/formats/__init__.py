"""Parsers that turn text into clues, one function for each tool's format.

A tracker may have folded the whole paste into one line, or a mailer broken lines at any space, so no pattern relies on
where lines start. A wildcard that can span words is bounded or searches a short window, to limit backtracking.
"""

from collections.abc import Callable, Iterator

from gdbext.paste.clues import Clue
from gdbext.paste.formats import builds, debuggers, kernel, listings, runtimes, signals

__all__ = ["clues_in"]

_FORMATS: tuple[Callable[[str], Iterator[Clue]], ...] = (
    signals.messages,
    signals.siginfo,
    debuggers.gdb_frames,
    debuggers.continued,
    debuggers.loading,
    debuggers.lldb,
    debuggers.coredumpctl,
    debuggers.valgrind,
    listings.disassembly,
    listings.objdump,
    listings.gdb_memory,
    kernel.x86_traps,
    kernel.code_lines,
    kernel.riscv,
    kernel.s390,
    runtimes.go,
    runtimes.java,
    runtimes.julia,
    runtimes.android,
    runtimes.macos,
    runtimes.announced_traps,
    builds.loader_refusal,
    builds.self_check,
    builds.compiler_flags,
    builds.compile_error,
    builds.architecture,
)


def clues_in(text: str) -> list[Clue]:
    return sorted((clue for read in _FORMATS for clue in read(text)), key=lambda clue: clue.at)
