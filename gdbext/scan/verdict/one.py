"""Reads and judges one file, and keeps the imports and exports that verdicts across files need."""

from dataclasses import dataclass, replace

from gdbext.cuda.fatbin import fat_binaries_at
from gdbext.elf.symbols import dynamic_symbols
from gdbext.errors import InputError
from gdbext.scan.files.binaries import Source
from gdbext.scan.files.needed import Linkage, linkage_of
from gdbext.scan.program.census import BytesDone
from gdbext.scan.program.opening import Opened, open_code
from gdbext.scan.verdict.file import Judge, without_layout
from gdbext.scan.verdict.gpu import with_gpu_code
from gdbext.scan.verdict.question import Question
from gdbext.scan.verdict.results import FileScan, Outcome, Reason

__all__ = ["Scanned", "failed", "judge_of", "scan_source"]

_MOST_NAMES = 20_000


@dataclass(frozen=True)
class Scanned:
    file: FileScan
    source: Source | None = None
    needs: Linkage | None = None
    imports: frozenset[str] = frozenset()
    exports: frozenset[str] = frozenset()
    """At most `_MOST_NAMES` of them."""
    exposed: frozenset[str] = frozenset()
    """The exports that lead to a faulting instruction with no test of their own."""
    for_callers: frozenset[str] = frozenset()
    """The `exposed` exports that neither the file's own dispatch nor an argument guards: their callers must test."""
    starts_safely: bool = False
    """Loading the file is safe: only its exports lead to a faulting instruction."""
    lone: str | None = None
    """The warning about unguarded exports. It is dropped if the files that need this one import none of them."""
    tests_cpu: bool = False
    probes: frozenset[str] = frozenset()
    """The exported functions and variables that report the CPU's features."""


def failed(name: str, error: InputError) -> Scanned:
    return Scanned(FileScan(name, Outcome.UNSURE, "could not be read", Reason.UNREAD, error=str(error)))


def judge_of(source: Source, question: Question, jobs: int) -> Judge | None:
    opened = open_code(source.name, source.read())
    return Judge(opened, opened.layout, question, jobs, None) if opened.layout else None


def scan_source(
    source: Source, question: Question, jobs: int = 1, progress: BytesDone | None = None, alone: bool = False
) -> Scanned:
    data = source.read()
    opened = open_code(source.name, data)
    judge = Judge(opened, opened.layout, question, jobs, progress) if opened.layout else None
    file = judge.scan(source.name) if judge else without_layout(source.name, opened)
    scanned = Scanned(with_gpu_code(file, fat_binaries_at(source.name, data), question.gpu), source)
    if opened.elf:
        scanned = replace(scanned, needs=linkage_of(opened.elf, None if source.member else source.path))
    return _with_links(scanned, opened, judge) if judge and not alone else scanned


def _with_links(scanned: Scanned, opened: Opened, judge: Judge) -> Scanned:
    elf, exposure = opened.elf, judge.finding.exposure
    if elf is None:
        return scanned
    rows = [row for row in table.rows() if row[-1]] if (table := dynamic_symbols(elf)) else []
    exposed, left = (exposure.exposed, exposure.exports) if exposure else ({}, set())
    answers = judge.guards.answers
    return replace(
        scanned,
        imports=frozenset(judge.layout.imports.values()),
        exports=frozenset(elf.string_at(name) for name, *_ in rows[:_MOST_NAMES]),
        exposed=frozenset(elf.string_at(name) for name, value, *_ in rows if value in exposed),
        for_callers=frozenset(elf.string_at(name) for name, value, *_ in rows if value in left and not exposed[value]),
        starts_safely=bool(exposure and not exposure.loose and not exposure.unfollowed),
        lone=judge.wording.lone_exports(),
        tests_cpu=judge.guards.tests_cpu,
        probes=frozenset(elf.string_at(name) for name, value, *_ in rows if value in answers),
    )
