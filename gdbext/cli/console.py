"""Where a command's words go: a shell's streams, or gdb's."""

import os
import sys
from typing import Protocol, TextIO

__all__ = ["Console", "StreamConsole"]


class Console(Protocol):
    colour: bool
    width: int

    def write(self, text: str) -> None:
        """Write text that is already safe to show."""


class StreamConsole:
    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        terminal = self._stream.isatty()
        self.colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.width = os.get_terminal_size(self._stream.fileno()).columns if terminal else 0

    def write(self, text: str) -> None:
        encoding = self._stream.encoding or "ascii"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
