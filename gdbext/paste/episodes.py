"""A paste may show several stops: breakpoints, probes that the program survived, other threads, other crashes."""

import re
import signal

from gdbext.paste.clues import Clue, Listed, Remark, Stop, TopFrame

__all__ = ["RAISERS", "about_the_fault"]

RAISERS = re.compile(
    r"_*(GI_+)?(raise|gsignal|abort|t?g?kill|pthread_kill\w*|kernel_vsyscall|libc_do_syscall)\b|runtime\.raise"
)
_C_LIBRARY = re.compile(r"\b(libc|libpthread|ld-musl)[.-]")


def about_the_fault(clues: list[Clue]) -> list[Clue]:
    """Drops the clues of stops that the program survived, and the frames and code shown for other signals."""
    survived = _survived_until(clues)
    kept: list[Clue] = []
    other_signal = False
    for clue in (c for c in clues if c.at > survived or isinstance(c, Remark)):
        if isinstance(clue, Stop) and not clue.mentioned:
            other_signal = clue.signal not in (signal.SIGILL, signal.SIGABRT)  # a SIGILL's handler may abort
        if not other_signal or isinstance(clue, Stop | Remark) or (isinstance(clue, Listed) and clue.tool == "objdump"):
            kept.append(clue)
    return kept


def _survived_until(clues: list[Clue]) -> int:
    """Position of the last `continue` that led to a new stop, or -1. A handler re-raising the signal is not one."""
    survived, resumed, stop, previous = -1, None, None, None
    for clue in clues:
        if isinstance(clue, Remark) and clue.kind == "continued":
            resumed, stop = clue.at, None
        elif isinstance(clue, Stop) and resumed is not None and not clue.mentioned:
            stop = clue
            if clue.signal not in (signal.SIGILL, signal.SIGABRT, signal.SIGTRAP):
                survived, resumed = resumed, None
        elif isinstance(clue, TopFrame):
            elsewhere = previous is not None and (clue.address, clue.function) != (previous.address, previous.function)
            raising = RAISERS.match(clue.function or "") or _C_LIBRARY.search(clue.file or "")
            if resumed is not None and stop and stop.signal == signal.SIGILL and elsewhere and not raising:
                survived = resumed
            resumed, previous = None if stop else resumed, clue
    return survived
