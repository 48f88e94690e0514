"""Any exception as the one line that the user sees."""

import os

from gdbext.errors import GdbextError
from gdbext.render.safe import printable

__all__ = ["EXIT_ERROR", "one_line"]

EXIT_ERROR = 2


def one_line(error: Exception) -> str:
    if isinstance(error, GdbextError):
        return printable(str(error))
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("gdbext"):
        return f"the Python package {error.name} is missing. Install gdbext again, with its dependencies."
    import traceback

    if os.environ.get("GDBEXT_DEBUG"):
        traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return printable(
        f"this is a bug in gdbext: {type(error).__name__}: {error} ({where}). "
        "Please report it, with what the same command prints under GDBEXT_DEBUG=1."
    )
