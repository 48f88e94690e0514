"""A document as terminal text."""

import re
import sys
from collections.abc import Iterator, Sequence

from gdbext.render.document import Block, Code, Document, Fields, Heading, Line, Paragraph, Span, Steps, Table
from gdbext.render.safe import printable

__all__ = ["as_text"]

_WIDEST, _NARROWEST = 100, 40
_STYLES = {"bad": "bold red", "doubt": "yellow", "quiet": "dim", "plain": ""}
_WORDS = re.compile(r"(?:`[^`]*`|[^ ])+| +")  # a command is not broken, so that it can be copied

StyledText = tuple[str, str]
"""Text and its style."""


def as_text(document: Document, width: int = 0, colour: bool = False) -> str:
    """`width` is the terminal's, if there is one; `sys.maxsize` stops all wrapping."""
    if width != sys.maxsize:
        width = max(_NARROWEST, min(width or _WIDEST, _WIDEST))
    lines: list[list[StyledText]] = []
    previous: Block | None = None
    for block in document:
        if previous and (previous is document[0] or isinstance(block, Heading | Paragraph)):
            lines.append([])
        lines += _lines(block, width)
        previous = block
    paint = _painted if colour else lambda text, style: text
    return "".join("".join(paint(*piece) for piece in line).rstrip() + "\n" for line in lines)


def _lines(block: Block, width: int) -> Iterator[list[StyledText]]:
    match block:
        case Heading(line):
            yield from _wrapped("", line, width, "bold")
        case Paragraph(line):
            yield from _wrapped("", line, width)
        case Fields(rows):
            column = max(11, *(len(label) for label, _ in rows))
            for label, line in rows:
                yield from _wrapped(f"  {printable(label):<{column}}  ", line, width)
        case Steps(items, numbered):
            for number, item in enumerate(items, 1):
                yield from _wrapped(f"  {number}. " if numbered else "  - ", [item], width)
        case Table(rows, header):
            yield from _table([header, *rows] if header else rows)


def _table(rows: Sequence[Sequence[Span]]) -> Iterator[list[StyledText]]:
    cells = [[_piece(span) for span in row] for row in rows]
    widths = [max(len(row[i][0]) for row in cells if i < len(row)) for i in range(max(map(len, cells), default=0))]
    for row in cells:
        yield [
            p
            for (text, style), w in zip(row, widths, strict=False)
            for p in (("  ", ""), (text, style), (" " * (w - len(text)), ""))
        ]


def _wrapped(prefix: str, line: Line, width: int, style: str = "") -> Iterator[list[StyledText]]:
    current: list[StyledText] = [(prefix, "")]
    used, gap = len(prefix), ""
    for word in _words(line, style):
        size = sum(len(text) for text, _ in word)
        if word[0][0].isspace():
            gap += word[0][0]
            continue
        if used > len(prefix) and used + len(gap) + size > width:
            yield current
            current, used, gap = [(" " * len(prefix), "")], len(prefix), ""
        current += [(gap, ""), *word]
        used, gap = used + len(gap) + size, ""
    yield current


def _words(line: Line, style: str) -> list[list[StyledText]]:
    """Runs of spaces, and what stands between them, which may be pieces of several spans."""
    words: list[list[StyledText]] = []
    for span in line:
        text, own_style = _piece(span)
        for part in _WORDS.findall(text) if isinstance(span, str) else [text] * bool(text):
            if words and not part.isspace() and not words[-1][0][0].isspace():
                words[-1].append((part, own_style or style))
            else:
                words.append([(part, own_style or style)])
    return words


def _piece(span: Span) -> StyledText:
    if isinstance(span, str):
        return printable(span), ""
    return printable(span.text), "cyan" if isinstance(span, Code) else _STYLES[span.tone]


def _painted(text: str, style: str) -> str:
    from rich.style import Style

    return Style.parse(style).render(text) if style else text
