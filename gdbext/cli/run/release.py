"""Resumes the processes that gdb left stopped when it ended without detaching.

gdb stops a thread with SIGSTOP, and Linux starts each traced child with one. With no tracer left to take the signal,
it stops the process for good.
"""

import os
import re
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

__all__ = ["release"]

_PROC = Path("/proc")


def release(held: Collection[int]) -> None:
    """Sends SIGCONT to the processes that gdb traced, and to their children, which gdb may not have reported yet."""
    for pid in (int(entry.name) for entry in _PROC.iterdir() if entry.name.isdecimal()):
        with suppress(OSError):  # the process has ended
            if pid in held or _parent(pid) in held:
                os.kill(pid, signal.SIGCONT)  # SIGCONT also discards a SIGSTOP that is still pending


def _parent(pid: int) -> int | None:
    found = re.search(rb"^PPid:\s*(\d+)", (_PROC / str(pid) / "status").read_bytes(), re.MULTILINE)
    return int(found[1]) if found else None
