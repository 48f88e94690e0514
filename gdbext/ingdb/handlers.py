"""For `gdbext run`: notices a SIGILL handler that exits with a failure, while the fault is still on its stack.

Go exits without the C library, so it takes a catchpoint on system calls. That is slow, and so it is there only from
the SIGILL until the handler is left.
"""

import contextlib
import signal
import time
from typing import Dict, List

import gdb

from . import procfs

__all__ = ["HandlerWatch"]

# From the kernel's asm/unistd.h, by the start of gdb's name for the architecture. First match wins.
_EXIT_GROUP = (("i386:x86-64", 231), ("i386", 252), ("aarch64", 94), ("arm", 248), ("riscv", 94))
_LONGEST_SECONDS = 2  # the mask does not show the end of a handler that has SA_NODEFER or ends in a plain longjmp


class _Handler:
    def __init__(self, thread_id: int, catchpoints: List[int]) -> None:
        self.catchpoints = catchpoints
        self.ended = self.fails = False
        self._thread_id = thread_id
        self._deadline = time.monotonic() + _LONGEST_SECONDS
        self._was_blocked = False
        architecture = gdb.newest_frame().architecture().name()
        self._exit = next((number for name, number in _EXIT_GROUP if architecture.startswith(name)), None)

    def at_system_call(self, thread_id: int) -> bool:
        call = procfs.system_call(thread_id)
        if len(call) == 2 and call[0] == self._exit:
            self.ended, self.fails = True, bool(call[1] & 0xFF)
        elif procfs.blocks(self._thread_id, signal.SIGILL):
            self._was_blocked = True
        elif self._was_blocked:
            self.ended = True
        self.ended |= time.monotonic() > self._deadline
        return self.ended


class HandlerWatch(gdb.Function):
    """The condition of gdbext's catchpoints."""

    def __init__(self) -> None:
        super().__init__("_gdbext_handler_ended")
        self._handlers: Dict[int, _Handler] = {}

    def invoke(self, *arguments: gdb.Value) -> bool:
        pid, thread_id, _ = gdb.selected_thread().ptid
        return pid in self._handlers and self._handlers[pid].at_system_call(thread_id)

    def start(self, pid: int, thread_id: int) -> None:
        catchpoints = self._handlers[pid].catchpoints if pid in self._handlers else _catch_system_calls()
        self._handlers[pid] = _Handler(thread_id, catchpoints)

    def is_failing(self, pid: int) -> bool:
        """Call it at each stop of a process: it also removes a catchpoint that has served."""
        if pid not in self._handlers or not self._handlers[pid].ended:
            return False
        handler = self._handlers.pop(pid)
        for number in handler.catchpoints:
            with contextlib.suppress(gdb.error):  # it went with its process
                gdb.execute(f"delete {number}")
        return handler.fails


def _catch_system_calls() -> List[int]:
    """In every process: gdb asks a random one whether a system call in any of them is of interest."""
    selected = gdb.selected_thread()
    numbers = []
    for inferior in gdb.inferiors():
        for thread in inferior.threads()[:1]:
            with contextlib.suppress(gdb.error):  # not every architecture has such catchpoints
                thread.switch()
                gdb.execute("catch syscall")
                numbers.append(int(gdb.parse_and_eval("$bpnum")))
                gdb.execute(f"condition {numbers[-1]} $_gdbext_handler_ended()")
    selected.switch()
    return numbers
