"""What `install` and `uninstall` share: a setup that does not work is exit code 1, not a usage error."""

import sys
from collections.abc import Iterable

from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.failure import one_line
from gdbext.errors import SetupError
from gdbext.render.safe import printable

__all__ = ["EXIT_NOT_FINE", "narrate"]

EXIT_NOT_FINE = 1


def narrate(steps: Iterable[str], console: Console) -> int:
    """Print each step as it is done, and return the exit code."""
    try:
        for step in steps:
            console.write(f"{printable(step)}\n")
    except SetupError as error:
        StreamConsole(sys.stderr).write(f"gdbext: {one_line(error)}\n")
        return EXIT_NOT_FINE
    return 0
