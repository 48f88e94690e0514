"""Any exception as the one line that the user sees."""

import errno
import os

from gdbext.errors import GdbextError
from gdbext.render.safe import printable

__all__ = ["EXIT_ERROR", "one_line"]

EXIT_ERROR = 2
# What the machine may do to any write or allocation, each with its next step.
_MACHINES_FAULTS = {
    errno.ENOSPC: "Free some space where the output and TMPDIR are.",
    errno.EDQUOT: "Free some space where the output and TMPDIR are.",
    errno.EFBIG: "Raise `ulimit -f`.",
    errno.EIO: "Check the disk, or the terminal.",
    errno.EMFILE: "Raise `ulimit -n`.",
}


def one_line(error: Exception) -> str:
    if isinstance(error, GdbextError):
        return printable(str(error))
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("gdbext"):
        return f"the Python package {error.name} is missing. Install gdbext again, with its dependencies."
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        return "there is not enough memory. Raise the limit (`ulimit -v`, or the container's), or give less input."
    if number and number in _MACHINES_FAULTS:
        return f"cannot go on: {os.strerror(number)}. {_MACHINES_FAULTS[number]}"
    import traceback

    if os.environ.get("GDBEXT_DEBUG"):
        traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return printable(
        f"this is a bug in gdbext: {type(error).__name__}: {error} ({where}). "
        "Please report it, with what the same command prints under GDBEXT_DEBUG=1."
    )
