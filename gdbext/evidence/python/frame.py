"""One frame of a Python stack."""

from typing import NamedTuple

__all__ = ["PythonFrame"]


class PythonFrame(NamedTuple):
    file: str
    line: int | None
    function: str
    import_statement: str | None = None
    """The line's text, only where it is an import: reports get pasted in public."""
