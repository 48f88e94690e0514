"""One frame of a Python stack."""

from dataclasses import dataclass

from gdbext.records import Record

__all__ = ["PythonFrame", "is_importlib"]


@dataclass(frozen=True, repr=False, eq=False)
class PythonFrame(Record):
    """A line of Python that was running."""

    file: str
    line: int | None
    function: str
    import_statement: str | None = None
    """The line's text, only where it is an import: reports get pasted in public."""


def is_importlib(file: str) -> bool:
    return file.startswith("<frozen importlib") or "/importlib/" in file.replace("\\", "/")
