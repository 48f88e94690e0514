"""Many reports as one table."""

import os
from collections import Counter
from typing import NamedTuple

from gdbext.render.document import Block, Code, Document, Heading, Paragraph, Span, Steps, Table
from gdbext.render.phrases import short_command, short_name
from gdbext.render.schema import Object, SavedObject
from gdbext.words import counted

__all__ = ["FaultKind", "Fleet", "kind_of"]

_LONGEST_FUNCTION = 48


class FaultKind(NamedTuple):
    cause: str
    library: str
    function: str
    cpu: str


class _Example(NamedTuple):
    label: Code
    readable: bool
    """The label is a path that `gdbext explain` can read again."""


class Fleet:
    """It keeps a count and one example for each group, so its size does not grow with the inputs."""

    def __init__(self) -> None:
        self._counts: Counter[FaultKind] = Counter()
        self._examples: dict[FaultKind, _Example] = {}
        self._faults = self._unreadable = 0
        self._notes: list[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._counts or self._unreadable)

    def add(self, report: Object) -> None:
        if "verdict" not in report:
            self._unreadable += 1
            return
        group = kind_of(report)
        self._counts[group] += 1
        if group not in self._examples:
            self._examples[group] = _example_of(report)
        # Those that every report has, as for a named file that none of them used.
        notes = report.get("warnings") or []
        self._notes = [note for note in notes if self._notes is None or note in self._notes]
        self._faults += report["verdict"] != "no-fault"

    def document(self) -> Document:
        quiet = self._counts.total() - self._faults
        groups = sorted(self._counts, key=lambda g: (g.cause == "no-fault", -self._counts[g], g))
        kinds = sum(group.cause != "no-fault" for group in groups)
        parts = [f"{counted(self._faults, 'fault')} of {counted(kinds, 'kind')}" if self._faults else "no fault"]
        parts += [f"{quiet:,} without one"] * bool(quiet and self._faults)
        parts += [f"{self._unreadable:,} unreadable"] * bool(self._unreadable)
        total = counted(self._counts.total() + self._unreadable, "input")
        blocks: list[Block] = [Heading([f"{total}: {', '.join(parts)}."])]
        if groups:
            blocks.append(
                Table([self._row(g) for g in groups], ["count", "cause", "library", "function", "cpu", "example"])
            )
        if self._faults and all(example.readable for example in self._examples.values()):
            blocks.append(
                Paragraph(["`gdbext explain EXAMPLE`, with the same options and files, gives the full report on one."])
            )
        elif self._faults:
            blocks.append(Paragraph(["Repeat this command with `--each` for the full reports, with what to do."]))
        return [*blocks, Heading(["Notes"]), Steps(self._notes, numbered=False)] if self._notes else blocks

    def _row(self, group: FaultKind) -> list[Span]:
        name = short_name(group.function).text
        name = name if len(name) <= _LONGEST_FUNCTION else "..." + name[-_LONGEST_FUNCTION:]
        library, function = (Code(text) if text else "-" for text in (group.library, name))
        return [
            f"{self._counts[group]:,}",
            group.cause,
            library,
            function,
            group.cpu or "-",
            self._examples[group].label,
        ]


def _example_of(report: Object) -> _Example:
    name, process = str(report["input"]), report.get("process") or {}
    # The input of a live process is its program, which for every test of a suite is the same interpreter.
    who = report.get("origin") in ("process", "remote") and (process.get("test") or process.get("command"))
    readable = not isinstance(report, SavedObject) and name != "-" and os.path.isfile(name)
    return _Example(short_command(who) if who else Code(name), readable)


def kind_of(report: Object) -> FaultKind:
    verdict = report["verdict"]
    if verdict == "no-fault":
        return FaultKind(verdict, "", "", "")
    cuda, cpu = report.get("cuda") or {}, report.get("cpu") or {}
    # The host's pc is in abort, whatever went wrong.
    on_host = cuda and not (cuda.get("kernel") or cuda.get("exception"))
    location = (cuda.get("caller") if on_host else report.get("location")) or {}
    what = (
        [cuda.get("exception") or cuda.get("code")]
        if cuda
        else report.get("missing") or report.get("disabled") or report.get("unknown")
    )
    detail = " ".join(str(word) for word in what or () if word)
    verdict += " (unverified)" * ((report.get("instruction") or {}).get("source") == "unverified-file")
    return FaultKind(
        f"{verdict}: {detail}" if detail else verdict,
        os.path.basename(str(location.get("file") or "")),
        str(location.get("function") or (cuda.get("call") if on_host else location.get("offset")) or ""),
        str((cuda.get("gpu") if cuda else cpu.get("name") or cpu.get("level")) or ""),
    )
