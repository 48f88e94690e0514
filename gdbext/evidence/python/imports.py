"""The import statement that a Python frame was running. No other text of a source file is ever taken."""

import os
import re
import time
from itertools import islice

from gdbext.elf.mapped import open_regular
from gdbext.errors import InputError
from gdbext.evidence.code.program import Program
from gdbext.evidence.targets.core import CoreTarget
from gdbext.evidence.targets.procfs import start_ticks, status_of

__all__ = ["import_at"]

_MAX_FILE_BYTES = 16 << 20
_MAX_LINE_BYTES = 1024
_LONGEST_STATEMENT = 60
_NAMES = r"[\w.]+(?: as \w+)?(?: ?, ?[\w.]+(?: as \w+)?)*"
_STATEMENT = re.compile(
    rf"(?:import {_NAMES}|from [\w.]+ import ?(?:\*|\( ?{_NAMES} ?,? ?\)|(?<= ){_NAMES}))(?= ?([;#]|$))"
)
_OPENING = re.compile(r"from [\w.]+ import(?= ?[(\\]| [\w, ]+(?:[;#\\]|$))")
_CLOCK_SLACK_SECONDS = 0.02  # the start time is in ticks of 10 ms


def import_at(program: Program, file: str, line: int, column: int) -> str | None:
    """`column` is the statement's offset in the line, in bytes. Before Python 3.11 it is 0."""
    try:
        path, known_at = _source(program, file)
        # The path comes from an untrusted core and the report may be pasted in public, so only Python files are read.
        if not os.path.realpath(path).endswith(".py"):
            return None
        with open_regular(path) as source:
            status = os.fstat(source.fileno())
            if status.st_size > _MAX_FILE_BYTES or status.st_mtime > known_at:
                return None
            data = next(islice(source, line - 1, None), b"")
    except (InputError, OSError, ValueError, IndexError):
        return None
    text = " ".join(data[max(column, 0) :][:_MAX_LINE_BYTES].decode("utf-8-sig", errors="replace").split())
    if column <= 0 and re.match(r"[^#]*;[^#]*import", text):  # nothing says which of the line's imports was running
        return None
    if (whole := _STATEMENT.match(text)) and len(whole[0]) <= _LONGEST_STATEMENT:
        return whole[0]
    opening = _OPENING.match(text)
    return f"{opening[0]} ..." if opening else None


def _source(program: Program, file: str) -> tuple[str, float]:
    """Where the file is here, and the time after which a change to it may not be what the process ran."""
    target, sysroots = program.target, program.search.finder.sysroots
    if target.proc_id and (status := status_of(target.proc_id)):
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks(status["Tgid"][0]) / os.sysconf("SC_CLK_TCK")
        path = f"/proc/{target.proc_id}/{'root' if os.path.isabs(file) else 'cwd'}/{file}"
        return path, time.time() - age + _CLOCK_SLACK_SECONDS
    folder, died = (target.folder, target.ended) if isinstance(target, CoreTarget) else ("", 0.0)
    if sysroots and os.path.isabs(file):
        paths = [root + os.path.normpath(file) for root in sysroots]
        return next(filter(os.path.exists, paths), paths[0]), died
    return os.path.join(folder, file), died
