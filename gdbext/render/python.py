"""Python's frames in a report: the user's own line first."""

import os
from collections.abc import Iterator, Sequence

from gdbext.evidence.code.provenance import Provenance, provenance
from gdbext.evidence.python.frame import PythonFrame
from gdbext.render.document import Code, Row

__all__ = ["python_rows"]


def python_rows(frames: Sequence[PythonFrame]) -> Iterator[Row]:
    if own := next((frame for frame in frames if provenance(frame.file) is Provenance.USER), None):
        yield "your code", [Code(f"{os.path.basename(own.file)}:{own.line}")]
