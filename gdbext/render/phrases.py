"""Pieces of wording that several documents share."""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from gdbext.render.document import Code, Line, Marked, Span

__all__ = ["counted", "joined", "marked", "short_name"]

_LONGEST_WHOLE_NAME, _LONGEST_NAME = 64, 160
_ELISIONS = (  # parameters first, then template arguments
    (re.compile(r"\((?!anonymous namespace|\))(?:[^()]|\([^()]*\))*\)"), "(...)"),
    (re.compile(r"(?<=\w)<.*>"), "<...>"),
    (re.compile(r"\(anonymous namespace\)::"), ""),
)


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
    for pattern, ellipsis in _ELISIONS:
        if len(name) > _LONGEST_WHOLE_NAME:
            name = pattern.sub(ellipsis, name)
    return Code((name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...") + suffix)
