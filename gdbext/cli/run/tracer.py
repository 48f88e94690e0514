"""Traces the command and all that it starts, and holds a thread that may have died of a fault until it is examined.

One loop answers every stop at once, and no answer depends on another. A thread is held only once its process is bound
to end, so the delay cannot change how it ends. If this process dies, Linux resumes them all.
"""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gdbext.cli.run import ptrace
from gdbext.elf.core import Siginfo
from gdbext.evidence.targets.procfs import in_mask, proc_id_of, status_of

__all__ = ["LOADER_FAILURE", "NOTHING_FOUND", "Ending", "ProcessTracer"]

LOADER_FAILURE = 127 << 8  # as waitpid gives it
NOTHING_FOUND = 3
"""The exit code of an examiner that has nothing to tell."""

_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_REPEATING = (signal.SIGILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)  # the instruction would fault again
_SIGNAL_BITS = 0x7F


class Ending(NamedTuple):
    """A thread that is held."""

    thread: int
    proc_id: int
    process: int
    """Like `proc_id`, a number in /proc."""
    status: int
    """How its process ends, as waitpid gives it."""
    signal: Siginfo | None
    """The SIGILL or SIGABRT that ends the process, if this thread took it."""
    took_sigill: bool
    release: Callable[[int], None]


class ProcessTracer:
    def __init__(
        self, command: int, examine: Callable[[Ending], int], failed: Callable[[Ending, str], None], jobs: int
    ) -> None:
        """`examine` starts a child process and returns its pid. The thread is held until that child ends."""
        self._command, self._examine, self._failed, self._jobs = command, examine, failed, jobs
        self._faulted: set[int] = set()  # threads in which the CPU has refused an instruction
        self._fatal: dict[int, Siginfo] = {}  # by thread, a SIGILL or SIGABRT that had no handler
        self._not_first: set[int] = set()  # threads that are known not to be of a namespace's first process
        self._waiting: list[Ending] = []
        self._examiners: dict[int, Ending] = {}
        self._told: set[int] = set()  # processes
        self._ancestors: set[int] = set()  # of the processes that took a SIGILL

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
                for numbers in (self._faulted, self._not_first, self._told):
                    numbers.discard(thread)
                self._fatal.pop(thread, None)
            self._start_examiners()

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
        noted = number in (signal.SIGILL, signal.SIGABRT)
        if not noted and (number not in _REPEATING or thread in self._not_first):  # a JVM takes SIGSEGV all the time
            return False
        info, status = ptrace.siginfo(thread), status_of(proc_id_of(thread))
        if number == signal.SIGILL and info.code > 0:
            self._faulted.add(thread)
        if status["NStgid"][-1] != "1":
            self._not_first.add(thread)
        if in_mask(status, "SigCgt", number):
            return False
        if noted:
            self._fatal[thread] = info
        if thread in self._not_first or number not in _REPEATING or info.code <= 0:
            return False
        # Linux lets no fault kill the first process of a PID namespace while it is traced. Untraced, it faults again.
        if not self._holds(thread, number, ptrace.detach):
            ptrace.detach(thread)
        return True

    def _holds(self, thread: int, status: int, release: Callable[[int], None]) -> bool:
        last, faulted = self._fatal.get(thread), thread in self._faulted
        fatal = last if last and last.number == status & _SIGNAL_BITS else None
        if not (fatal or (faulted and status) or status == LOADER_FAILURE):
            return False
        proc_id = proc_id_of(thread)
        facts = status_of(proc_id)
        process, sent = int(facts["Tgid"][0]), fatal and fatal.number == signal.SIGILL and not faulted
        # A wrapper such as `timeout` raises the signal that its child died of, so that its own parent sees it.
        if fatal and sent and str(fatal.sender) == facts["NStgid"][-1] and process in self._ancestors:
            return False
        self._waiting.append(Ending(thread, proc_id, process, status, fatal, bool(faulted or sent), release))
        while (faulted or sent) and (parent := int(facts.get("PPid", ["0"])[0])):
            self._ancestors.add(parent)
            facts = status_of(parent)
        return True

    def _start_examiners(self) -> None:
        """A process's threads take turns until one has a report: another may only have probed for a feature."""
        for ending in list(self._waiting):
            busy = {other.process for other in self._examiners.values()}
            if len(busy) >= self._jobs or ending.process in busy:
                continue
            self._waiting.remove(ending)
            try:
                if ending.process not in self._told:
                    self._examiners[self._examine(ending)] = ending
                    continue
            except OSError as error:
                self._failed(ending, f"{error.strerror}.")
            ending.release(ending.thread)

    def _on_examiner(self, examiner: int, status: int) -> None:
        if os.WIFSTOPPED(status):
            os.kill(examiner, signal.SIGKILL)
            return
        ending = self._examiners.pop(examiner)
        ending.release(ending.thread)
        if status != NOTHING_FOUND << 8:
            self._told.add(ending.process)
        if status not in (0, NOTHING_FOUND << 8):
            self._failed(ending, "the process that examined it was killed.")
