"""A document as Markdown, for a bug tracker."""

import re
from collections.abc import Sequence

from gdbext.render.document import Block, Code, Document, Fields, Heading, Line, Paragraph, Span, Steps, Table
from gdbext.render.safe import markdown_code, markdown_text

__all__ = ["as_markdown"]


def as_markdown(document: Document) -> str:
    return "\n\n".join(map(_block, document)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(line):
            return f"### {_line(line)}"
        case Paragraph(line):
            return _opening(_line(line))
        case Fields(rows):
            return "\n".join(
                f"- **{markdown_text(label)}:** {_line(line)}" if label else f"  - {_opening(_line(line))}"
                for label, line in rows
            )
        case Steps(items, numbered):
            marks = (f"{number}." if numbered else "-" for number in range(1, len(items) + 1))
            return "\n".join(f"{mark} {_opening(_span(item))}" for mark, item in zip(marks, items, strict=True))
        case Table(rows, header):
            columns = max(map(len, [header, *rows]))
            return "\n".join([_row(header, columns), "|" + "---|" * columns, *(_row(row, columns) for row in rows)])


def _row(cells: Sequence[Span], columns: int) -> str:
    # A bar ends a cell even within a code span.
    texts = [re.sub(r"(?<!\\)\|", r"\\|", _span(cell)) for cell in cells]
    return "| " + " | ".join(texts + [""] * (columns - len(texts))) + " |"


def _line(line: Line) -> str:
    return re.sub(r"(?<=\S) {2,}(?=`)", " ", "".join(map(_span, line)))


def _span(span: Span) -> str:
    if isinstance(span, Code):
        return markdown_code(span.text)
    if isinstance(span, str):
        parts = re.split(r"`([^`]+)`", span)
        return "".join(markdown_code(part) if index % 2 else markdown_text(part) for index, part in enumerate(parts))
    return f"**{markdown_text(span.text)}**" if span.tone == "bad" else markdown_text(span.text)


def _opening(text: str) -> str:
    """At the start of a line, a few more characters have a meaning."""
    return re.sub(r"^(\d*)([#+=.)-])", r"\1\\\2", text.lstrip())
