"""What a report says, apart from how it is written. Any string here may hold anything; the writers make it safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

__all__ = ["Block", "Code", "Document", "Fields", "Heading", "Line", "Marked", "Paragraph", "Span", "Steps", "Table"]


@dataclass(frozen=True)
class Code:
    """An instruction, a name or a path: never broken across lines, and a code span in Markdown."""

    text: str


@dataclass(frozen=True)
class Marked:
    """Text that is not broken across lines."""

    text: str
    tone: Literal["bad", "doubt", "quiet", "plain"]


Span = str | Code | Marked
Line = Sequence[Span]


@dataclass(frozen=True)
class Heading:
    line: Line


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Fields:
    rows: Sequence[tuple[str, Line]]
    """A row without a label continues the one before."""


@dataclass(frozen=True)
class Steps:
    items: Sequence[str]
    """Commands in them stand between backticks."""
    numbered: bool = True


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[Span]]
    header: Sequence[str] = ()


Block = Heading | Paragraph | Fields | Steps | Table
Document = Sequence[Block]
