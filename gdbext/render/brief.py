"""A report in a few lines, for when nobody asked for it."""

from gdbext.diagnose.notes import HANDLER_WAITING
from gdbext.diagnose.report import Report
from gdbext.render.document import Document, Fields, Heading
from gdbext.render.report import report_document

__all__ = ["brief_document"]

_KEPT_ROWS = ("instruction", "needs", "error", "reported by", "your code")


def brief_document(report: Report) -> Document:
    evidence = next((block.rows for block in report_document(report) if isinstance(block, Fields)), ())
    rows = [row for row in evidence if row[0] in _KEPT_ROWS]
    rows += [("note", [warning]) for warning in report.warnings if warning == HANDLER_WAITING]
    command = "explain-cuda" if report.cuda else "explain-sigill"
    return [Heading([report.summary]), Fields([*rows, ("more", [f"`{command}` has the evidence and what to do"])])]
