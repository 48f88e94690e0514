"""Finds, adds and removes gdbext's line in a gdb start-up file. Works on bytes, to leave the rest exactly as it was."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

__all__ = ["LoadLine", "source_lines", "with_line", "without_line"]

# The mark is a line of its own: `source` would take a trailing comment for part of the file name.
_MARK = b"# The next line was added by `gdbext install`; `gdbext uninstall` removes it."
_SOURCE = rb"[ \t]*source[ \t]+(?P<path>(?:[^\r\n]*/)?gdbext/load\.py)[ \t]*(?=\r?\n|\Z)"
_ANY_LINE = re.compile(rb"^(?P<mark>" + re.escape(_MARK) + rb"\r?\n)?" + _SOURCE, re.MULTILINE)


@dataclass(frozen=True)
class LoadLine:
    number: int
    target: Path
    marked: bool  # preceded by `_MARK`; an unmarked line is the user's own, and is never edited

    def loads(self, load_py: Path) -> bool:
        return os.path.realpath(self.target) == os.path.realpath(load_py)


def source_lines(text: bytes) -> list[LoadLine]:
    """The lines that load any copy of gdbext."""
    return [
        LoadLine(
            number=text.count(b"\n", 0, found.end()) + 1,
            target=Path(os.path.expanduser(os.fsdecode(found["path"]))),
            marked=bool(found["mark"]),
        )
        for found in _ANY_LINE.finditer(text)
    ]


def with_line(text: bytes, load_py: Path) -> bytes:
    """The text with exactly one marked `source` line, which replaces the first existing one or is appended."""
    newline = b"\r\n" if text.partition(b"\n")[0].endswith(b"\r") else b"\n"
    entry = _MARK + newline + b"source " + os.fsencode(load_py)
    if marked := _marked(text):
        return text[: marked[0].start()] + entry + without_line(text[marked[0].end() :])
    if text and not text.endswith(b"\n"):
        return text + newline + entry
    return text + entry + newline


def without_line(text: bytes) -> bytes:
    for found in reversed(_marked(text)):
        before, after = text[: found.start()], text[found.end() :]
        text = before + after.partition(b"\n")[2] if after else re.sub(rb"\r?\n\Z", b"", before)
    return text


def _marked(text: bytes) -> list[re.Match[bytes]]:
    return [found for found in _ANY_LINE.finditer(text) if found["mark"]]
