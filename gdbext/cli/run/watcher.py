"""What `gdbext run` asks of each source of reports."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from gdbext.render.schema import Object

__all__ = ["Tell", "Watcher"]

Tell: TypeAlias = Callable[[Object | str], None]
"""Takes a report, as `--json` has it, or one line for the user. Any thread may call it, and it never blocks."""


class Watcher(Protocol):
    """It only finds things out: the launcher writes them. Whatever happens to it, the command must go on."""

    def attach(self, pid: int, tell: Tell) -> None:
        """Before the command starts. An error that it raises keeps the command from starting."""

    def finish(self) -> None:
        """The command has ended. Returns when all has been told."""
