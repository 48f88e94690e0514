"""Traces the command and all that it starts, and holds a thread that may have died of a fault until it is examined.

One loop answers every stop at once, and no answer depends on another. A thread is held only once its process is bound
to end, so the delay cannot change how it ends. If this process dies, Linux resumes them all.
"""

import os
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gdbext.cli.run import ptrace
from gdbext.elf.core import Siginfo
from gdbext.evidence.targets.procfs import in_mask, proc_id_of, status_of

__all__ = ["LOADER_FAILURE", "Ending", "ProcessTracer"]

LOADER_FAILURE = 127 << 8  # as waitpid gives it
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_REPEATING = (signal.SIGILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)  # the instruction would fault again
_SIGNAL_BITS = 0x7F


class Ending(NamedTuple):
    """A thread that is held."""

    thread: int
    proc_id: int
    status: int
    """How its process ends, as waitpid gives it."""
    signal: Siginfo | None
    """The one that ends the process, if this thread took it."""
    took_sigill: bool
    release: Callable[[int], None]


class ProcessTracer:
    def __init__(
        self, command: int, examine: Callable[[Ending], int], failed: Callable[[Ending, str], None], jobs: int
    ) -> None:
        """`examine` starts a child process and returns its pid. The thread is held until that child ends."""
        self._command, self._examine, self._failed, self._jobs = command, examine, failed, jobs
        self._taken: dict[int, dict[int, Siginfo]] = {}  # by thread, its last SIGILL and SIGABRT
        self._waiting: deque[Ending] = deque()
        self._examiners: dict[int, Ending] = {}
        self._examined: set[int] = set()  # processes, by their numbers in /proc
        self._ancestors: set[int] = set()  # likewise, of those that took a SIGILL

    def run(self) -> None:
        """Returns when the command has ended, and no thread is held."""
        ended = False
        while not ended or self._examiners:
            thread, status = os.waitpid(-1, ptrace.ALL_CHILDREN | os.WUNTRACED)
            if thread in self._examiners:
                self._on_examiner(thread, status)
            elif os.WIFSTOPPED(status):
                self._on_stop(thread, status >> 16, os.WSTOPSIG(status))
            else:
                ended |= thread == self._command
                self._examined.discard(thread)
            while self._waiting and len(self._examiners) < self._jobs:
                self._start(self._waiting.popleft())

    def _on_stop(self, thread: int, event: int, number: int) -> None:
        with suppress(OSError, KeyError):  # SIGKILL may end a thread at any time
            if event == ptrace.EVENT_STOP and number in _STOPPING:
                return ptrace.keep_stopped(thread)
            if event == ptrace.EVENT_EXIT and self._holds(thread, ptrace.exit_status(thread), ptrace.resume):
                return None
            if not event and self._keeps_from(thread, number):
                return None
        return ptrace.resume(thread, 0 if event else number)

    def _keeps_from(self, thread: int, number: int) -> bool:
        """Notes a signal, and says whether the thread must not go on to take it."""
        if number not in (*_REPEATING, signal.SIGABRT):
            return False
        info = ptrace.siginfo(thread)
        if number in (signal.SIGILL, signal.SIGABRT):
            self._taken.setdefault(thread, {})[number] = info
        if number not in _REPEATING or info.code <= 0:
            return False
        # Linux lets no fault kill the first process of a PID namespace while it is traced. Untraced, it faults again.
        status = status_of(proc_id_of(thread))
        if status["NStgid"][-1] != "1" or in_mask(status, "SigCgt", number):
            return False
        if not self._holds(thread, number, ptrace.detach):
            ptrace.detach(thread)
        return True

    def _holds(self, thread: int, status: int, release: Callable[[int], None]) -> bool:
        taken = self._taken.pop(thread, {})
        fatal, sigill = taken.get(status & _SIGNAL_BITS), taken.get(signal.SIGILL)
        if not (fatal or (sigill and status) or status == LOADER_FAILURE):
            return False
        proc_id = proc_id_of(thread)
        facts = status_of(proc_id)
        process = int(facts["Tgid"][0])
        # A wrapper such as `timeout` raises the signal that its child died of, so that its own parent sees it.
        passed_on = sigill and sigill.code <= 0 and str(sigill.sender) == facts["NStgid"][-1]
        if process in self._examined or (passed_on and process in self._ancestors):
            return False
        self._examined.add(process)
        while sigill and (parent := int(facts.get("PPid", ["0"])[0])):
            self._ancestors.add(parent)
            facts = status_of(parent)
        self._waiting.append(Ending(thread, proc_id, status, fatal, sigill is not None, release))
        return True

    def _start(self, ending: Ending) -> None:
        try:
            self._examiners[self._examine(ending)] = ending
        except OSError as error:
            ending.release(ending.thread)
            self._failed(ending, f"{error.strerror}.")

    def _on_examiner(self, examiner: int, status: int) -> None:
        if os.WIFSTOPPED(status):
            return os.kill(examiner, signal.SIGKILL)
        ending = self._examiners.pop(examiner)
        ending.release(ending.thread)
        return self._failed(ending, "the process that examined it was killed.") if status else None
