"""Pieces of wording that several documents share."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from gdbext.render.document import Code, Line, Marked, Span

__all__ = ["counted", "joined", "marked", "short_name"]

_LONGEST_NAME = 160


class _Judged(Protocol):
    @property
    def missing(self) -> Sequence[str] | None: ...
    @property
    def unknown(self) -> Sequence[str] | None: ...
    @property
    def disabled(self) -> Sequence[str] | None: ...


def marked(name: str, judged: _Judged, label: str | None = None) -> Span:
    """An extension, with what stands in its way."""
    label = label or name
    if name in (judged.missing or ()):
        return Marked(f"{label} (missing)", "bad")
    if name in (judged.disabled or ()):
        return Marked(f"{label} (switched off)", "bad")
    return Marked(f"{label} (unknown)", "doubt") if name in (judged.unknown or ()) else label


def joined(spans: Iterable[Span], separator: str = ", ") -> Line:
    return [part for span in spans for part in (separator, span)][1:]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_name(name: str, suffix: str = "") -> Code:
    """C++ names run to kilobytes; JSON has them whole."""
    return Code((name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...") + suffix)
