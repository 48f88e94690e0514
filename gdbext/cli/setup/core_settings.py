"""Whether a crash in this shell would leave a core, and where. The rules are those of core(5)."""

import os
import resource
from dataclasses import dataclass
from pathlib import Path

__all__ = ["CoreOutlook", "core_outlook", "judge"]

_CORE_PATTERN = Path("/proc/sys/kernel/core_pattern")

# For each core_pattern handler: a substring of its path, and how to get a core back from it.
_HANDLERS = (
    ("systemd-coredump", "`coredumpctl dump -o core` fetches the last"),
    ("apport", "look in /var/lib/apport/coredump and /var/crash, after `ulimit -c unlimited`"),
    ("abrt", "`abrt list` shows them"),
)
_USE_GDB = "Run the program under gdb, where `gcore` writes a core."


@dataclass(frozen=True)
class CoreOutlook:
    written: bool | None  # None: it depends on something that cannot be seen from here
    detail: str


def core_outlook() -> CoreOutlook:
    try:
        pattern = os.fsdecode(_CORE_PATTERN.read_bytes()).rstrip("\n")
    except OSError:
        return CoreOutlook(None, f"unknown: {_CORE_PATTERN} cannot be read.")
    return judge(pattern, *resource.getrlimit(resource.RLIMIT_CORE))


def judge(pattern: str, soft_limit: int, hard_limit: int) -> CoreOutlook:
    if pattern.startswith(("|", "@")):
        return _handed_over(pattern, soft_limit)
    if soft_limit == 0:
        remedy = "Run `ulimit -c unlimited` before the program." if hard_limit else f"So is the hard limit. {_USE_GDB}"
        return CoreOutlook(False, f"none is written: `ulimit -c` is 0. {remedy}")
    if not pattern:
        return CoreOutlook(None, "core_pattern is empty: a core is written, as .PID, only if core_uses_pid is set.")
    folder = os.path.dirname(pattern)
    if os.path.isabs(folder) and "%" not in folder and not os.access(folder, os.W_OK):
        return CoreOutlook(False, f"none is written: core_pattern is {pattern}, and you cannot write there. {_USE_GDB}")
    place = f"written as {pattern}" + ("" if os.path.isabs(pattern) else " in the program's working directory")
    if soft_limit != resource.RLIM_INFINITY:
        return CoreOutlook(None, f"{place}, but cut off at {soft_limit} bytes. Run `ulimit -c unlimited`.")
    return CoreOutlook(True, place)


def _handed_over(pattern: str, soft_limit: int) -> CoreOutlook:
    handler = pattern.lstrip("|@ ").partition(" ")[0]
    how = next((how for name, how in _HANDLERS if name in handler), "its manual says where it keeps them")
    limit = " It may drop them while `ulimit -c` is 0." if soft_limit == 0 else ""
    return CoreOutlook(None, f"handed to {handler} (in a container, the host's): {how}.{limit}")
