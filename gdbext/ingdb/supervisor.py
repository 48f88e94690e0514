"""gdb's half of `gdbext run`: attaches to the command, passes every signal on, and has a fatal fault explained.

It writes JSON lines to the launcher, `cli/run/watcher.py`. The first is `attached` or `refused`, and the last
`finished`. Between them come each `report` and `notice`, `holds` and `gone` for each process, and `busy` before a
report is made.

A dying process makes any command fail, and a thread of it may never be resumed. So from gdb 13 the work is done in
gdb's own event loop, which outlasts errors, and the launcher calls `poll` and `finish` through gdb's stdin.
"""

import contextlib
import json
import os
import re
import signal
import time
from typing import Any, Dict, List, Optional, Set, Tuple

import gdb

from . import engine, procfs
from .handlers import HandlerWatch

__all__ = ["supervise"]

_FIRST_TO_FOLLOW_CHILDREN = 13  # older ones hang
_FOLLOWS_CHILDREN = int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0]) >= _FIRST_TO_FOLLOW_CHILDREN
# Until there is a fault gdb finds no file, so it reads no symbols and has no breakpoint in the loader to step over:
# with many children gdb 13 loses events over that.
_IDLE_SYSROOT = "set sysroot " + (os.devnull if _FOLLOWS_CHILDREN else "/")
_SUSPENDING = ("SIGTSTP", "SIGTTIN", "SIGTTOU")
_SETTINGS = (
    "set gdbext auto-explain off",
    "set language c",
    # To stop every thread, gdb would wait for ever on one that is in vfork. gdb 10 loses an exec in non-stop mode.
    "set non-stop " + ("on" if _FOLLOWS_CHILDREN else "off"),
    "set auto-solib-add off",
    "set demangle-style none",
    _IDLE_SYSROOT,
    "set libthread-db-search-path " + os.devnull,
    "set backtrace past-main on",
    "handle all nostop noprint pass",
    "handle SIGINT nostop noprint pass",
    "handle SIGILL SIGABRT stop print",
    "handle {} stop print".format(" ".join(_SUSPENDING)),
)
_MAX_FRAMES = 128
_MAX_FAILURES_IN_A_ROW = 20
_POLL_SECONDS = 0.05


def supervise(request: Dict[str, Any]) -> "_Supervisor":
    os.set_inheritable(request["pipe"], False)
    supervisor = _Supervisor(request)
    supervisor.start()
    return supervisor


class _Supervisor:
    def __init__(self, request: Dict[str, Any]) -> None:
        self._request = request
        self._handlers = HandlerWatch()
        self._took_sigill: Set[int] = set()
        self._explained: Set[int] = set()
        self._wrappers: Set[int] = set()
        self._pids: Dict[int, int] = {}  # by the number of the inferior
        self._stops: List[Tuple[gdb.InferiorThread, Optional[str]]] = []
        self._fork_catchpoints: List[int] = []

    def start(self) -> None:
        try:
            for setting in _SETTINGS:
                gdb.execute(setting)
            gdb.execute(f"attach {self._request['pid']}")
            self._follow_children()
        except gdb.error as error:
            self._tell(refused=str(error))
            return
        self._tell(attached=True, polled=_FOLLOWS_CHILDREN)
        gdb.events.stop.connect(self._on_stop)
        if _FOLLOWS_CHILDREN:
            gdb.events.new_thread.connect(self._on_new_thread)
            gdb.events.exited.connect(self._on_exit)
            gdb.execute("continue &")
            gdb.execute("set $gdbext_watching = 1")
        else:
            self._run_to_the_end()

    def poll(self) -> None:
        """Shows that gdb still works. A thread stays stopped, with no event, if gdb fails while it handles one."""
        self._tell(busy=False)
        self._handle_stops()
        for inferior in gdb.inferiors():
            for thread in inferior.threads():
                _resume(thread)

    def finish(self) -> None:
        self._handle_stops()
        self._tell(finished=True)
        gdb.execute("quit")  # it detaches from the processes that are left

    def _run_to_the_end(self) -> None:
        failures = 0
        while gdb.selected_inferior().pid and failures < _MAX_FAILURES_IN_A_ROW:
            try:
                gdb.execute("continue")
                failures = 0
            except gdb.error:
                failures += 1
            self._handle_stops()
        if not gdb.selected_inferior().pid or procfs.has_ended(self._request["pid"]):
            self.finish()

    def _follow_children(self) -> None:
        if _FOLLOWS_CHILDREN:
            gdb.execute("set detach-on-fork off")
            gdb.execute("set schedule-multiple on")
            return
        for event in ("fork", "vfork"):
            gdb.execute("catch " + event)
            self._fork_catchpoints.append(int(gdb.parse_and_eval("$bpnum")))

    def _on_stop(self, event: "gdb.StopEvent") -> None:
        thread = getattr(event, "inferior_thread", None) if _FOLLOWS_CHILDREN else gdb.selected_thread()
        if thread is not None:
            self._stops.append((thread, getattr(event, "stop_signal", None)))
            if _FOLLOWS_CHILDREN:
                gdb.post_event(self._handle_stops)

    def _on_new_thread(self, event: "gdb.NewThreadEvent") -> None:
        thread = event.inferior_thread
        if self._pids.get(thread.inferior.num) != thread.ptid[0]:
            self._pids[thread.inferior.num] = thread.ptid[0]
            self._tell(holds=thread.ptid[0])

    def _on_exit(self, event: "gdb.ExitedEvent") -> None:
        pid = self._pids.pop(event.inferior.num, None)
        if pid is not None:
            self._tell(gone=pid)
            for pids in (self._took_sigill, self._explained, self._wrappers):
                pids.discard(pid)

    def _handle_stops(self) -> None:
        while self._stops:
            thread, name = self._stops.pop(0)
            with contextlib.suppress(RuntimeError):  # another thread may end the process at any time
                thread.switch()
                self._at_stop(thread, name)
            if _FOLLOWS_CHILDREN:
                _resume(thread)

    def _at_stop(self, thread: gdb.InferiorThread, name: Optional[str]) -> None:
        pid, thread_id, _ = thread.ptid
        if self._handlers.is_failing(pid):
            self._explain(pid)
        elif name == "SIGILL" and self._passes_on_a_childs_signal(pid):
            return
        elif name == "SIGILL" and procfs.survives(thread_id, signal.SIGILL):
            self._took_sigill.add(pid)
            self._handlers.start(pid, thread_id)
        elif name == "SIGILL" or (name == "SIGABRT" and self._abort_may_be_a_fault(pid)):
            self._explain(pid)
        elif name is None and _is_own_trap():
            gdb.execute("signal SIGTRAP &" if _FOLLOWS_CHILDREN else "signal SIGTRAP")
        elif name in _SUSPENDING and not procfs.survives(thread_id, getattr(signal, name)):
            self._wait_while_suspended()
            gdb.execute("queue-signal 0")
        elif name is None:
            self._after_catchpoint()

    def _passes_on_a_childs_signal(self, pid: int) -> bool:
        """As `timeout` does, so that its own parent sees how the child ended."""
        if pid not in self._wrappers or pid in self._took_sigill:
            return False
        info = gdb.parse_and_eval("$_siginfo")
        return int(info["si_code"]) <= 0 and int(info["_sifields"]["_kill"]["si_pid"]) == pid

    def _abort_may_be_a_fault(self, pid: int) -> bool:
        """Which aborts are worth the engine's time. It stays silent about one in which it finds no fault."""
        return pid in self._took_sigill or procfs.may_use_cuda(pid)

    def _after_catchpoint(self) -> None:
        if self._fork_catchpoints and "fork" in _hit_catchpoints():
            gdb.execute("delete " + " ".join(map(str, self._fork_catchpoints)))
            self._fork_catchpoints = []
            self._tell(notice=f"child processes are not watched: that takes gdb {_FIRST_TO_FOLLOW_CHILDREN} or later.")

    def _wait_while_suspended(self) -> None:
        """gdb would resume a process that Ctrl-Z stops. The launcher gets the same signal, and does stop."""
        time.sleep(_POLL_SECONDS)
        while procfs.is_suspended(os.getppid()):
            time.sleep(_POLL_SECONDS)

    def _explain(self, pid: int) -> None:
        if pid in self._explained:
            return
        self._tell(busy=True)
        try:
            self._report(pid)
        finally:
            self._tell(busy=False)
            gdb.execute("set demangle-style none")
            with contextlib.suppress(gdb.error):  # it takes effect, then fails to find the libraries again
                gdb.execute(_IDLE_SYSROOT)
        if pid in self._explained:
            self._wrappers.update(procfs.ancestors(pid))

    def _report(self, pid: int) -> None:
        gdb.execute("set sysroot /")
        with contextlib.suppress(gdb.error, OSError, UnicodeError):  # deleted, unreadable, or too new for this gdb
            gdb.execute('file "{}"'.format(re.sub(r'["\\]', r"\\\g<0>", os.readlink(f"/proc/{pid}/exe"))))
        with contextlib.suppress(gdb.error):  # a broken stack
            _load_libraries_on_stack()
        gdb.execute("set demangle-style auto")
        try:
            report = engine.run("run-report", "", **self._request["report"])["result"]
        except gdb.GdbError as error:
            self._explained.add(pid)
            self._tell(notice=f"cannot explain the signal in process {pid}: " + re.sub("^gdbext: ", "", str(error)))
        else:
            if report:
                self._explained.add(pid)
                self._tell(report=report)

    def _tell(self, **message: object) -> None:
        with contextlib.suppress(BrokenPipeError), open(self._request["pipe"], "w", closefd=False) as pipe:
            pipe.write(json.dumps(message) + "\n")


def _resume(thread: gdb.InferiorThread) -> None:
    with contextlib.suppress(RuntimeError):  # its process is ending
        if thread.is_stopped():
            thread.switch()
            gdb.execute("continue &")


def _is_own_trap() -> bool:
    """gdb keeps a SIGTRAP from the program, and leaves it out of the stop event."""
    return "signal SIGTRAP" in (gdb.execute("info program", to_string=True) or "")


def _hit_catchpoints() -> str:
    """gdb before 11 has no Python objects for catchpoints."""
    listing = gdb.execute("info breakpoints", to_string=True) or ""
    return " ".join(re.findall(r"(.*)\n\s+catchpoint already hit", listing))


def _load_libraries_on_stack() -> None:
    """gdb unwinds through a library only once it has read its symbols, and each may lead to another."""
    loaded: Set[str] = set()
    while True:
        library = _next_library(loaded)
        if library is None:
            return
        loaded.add(library)
        gdb.execute("sharedlibrary " + re.sub(r"[^A-Za-z0-9/_-]", ".*", library) + "$")


def _next_library(loaded: Set[str]) -> Optional[str]:
    frame: Optional[gdb.Frame] = gdb.newest_frame()
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        library = gdb.solib_name(frame.pc())
        if library and library not in loaded:
            return library
        frame = frame.older()
    return None
