"""What a report says, apart from how it is written. Any string here may hold anything; the writers make it safe."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

__all__ = [
    "Block",
    "Code",
    "Document",
    "Fields",
    "Heading",
    "Line",
    "Marked",
    "Paragraph",
    "Row",
    "Span",
    "Steps",
    "Table",
]


class Code(NamedTuple):
    """An instruction, a name or a path: never broken across lines, and a code span in Markdown."""

    text: str


class Marked(NamedTuple):
    """Text that is not broken across lines."""

    text: str
    tone: Literal["bad", "doubt", "quiet", "plain"]


Span = str | Code | Marked
Line = Sequence[Span]
Row = tuple[str, Line]
"""A label and its value."""


class Heading(NamedTuple):
    line: Line


class Paragraph(NamedTuple):
    line: Line


class Fields(NamedTuple):
    rows: Sequence[Row]
    """A row without a label continues the one before."""


class Steps(NamedTuple):
    items: Sequence[str]
    """Commands in them stand between backticks."""
    numbered: bool = True


class Table(NamedTuple):
    rows: Sequence[Sequence[Span]]
    header: Sequence[str] = ()


Block = Heading | Paragraph | Fields | Steps | Table
Document = Sequence[Block]
