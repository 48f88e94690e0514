"""One fault in several processes: a report for the first, and a closing list of them all."""

from collections import defaultdict

from gdbext.render.document import Block, Code, Document, Heading, Paragraph, Span, Table
from gdbext.render.fleet import FaultKind, kind_of
from gdbext.render.phrases import short_command, short_name
from gdbext.render.schema import Object

__all__ = ["Repeats"]

_MOST_LISTED = 20


class Repeats:
    def __init__(self) -> None:
        self._died: defaultdict[tuple[FaultKind, object], list[Object]] = defaultdict(list)

    def is_first(self, report: Object) -> bool:
        """Notes the report. Two traps in one function are two faults, so its place in the file counts."""
        location = report.get("location") or {}
        # Generated code is at another address in each process, but mostly at the same place in its page.
        offset = location.get("offset") or str(location.get("address"))[-3:]
        place = None if report.get("cuda") else (location.get("build_id"), offset)
        processes = self._died[kind_of(report), place]
        processes.append(report.get("process") or {})
        return len(processes) == 1

    def document(self) -> Document:
        blocks: list[Block] = []
        for (kind, _), processes in self._died.items():
            if len(processes) > 1:
                where: list[Span] = [" in ", short_name(kind.function)] * bool(kind.function)
                where += [" in ", Code(kind.library)] * bool(kind.library)
                blocks.append(Heading([f"{len(processes):,} processes died of the fault", *where, ":"]))
                blocks.append(Table([_row(process) for process in processes[:_MOST_LISTED]]))
            if more := processes[_MOST_LISTED:]:
                blocks.append(Paragraph([f"And {len(more):,} more. `--json` has a line for each."]))
        return blocks


def _row(process: Object) -> list[Span]:
    return [f"pid {process.get('pid')}", short_command(process.get("test") or process.get("command") or "")]
