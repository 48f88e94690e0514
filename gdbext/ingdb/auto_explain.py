"""`set gdbext auto-explain`: the verdict, unasked, at a SIGILL or a CUDA error, or for a core just opened."""

import contextlib

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Optional

__all__ = ["register"]

_FAULTS = ("SIGILL", "CUDA_EXCEPTION_")  # the second starts cuda-gdb's names for what stops a kernel


class _AutoExplain:
    def __init__(self) -> None:
        self._last_fault: Optional[str] = None
        self._complained = False
        self._seen: List[gdb.InferiorThread] = []

    def on_stop(self, event: "gdb.StopEvent") -> None:
        name = getattr(event, "stop_signal", None) or ""
        if not (name.startswith(_FAULTS) or name == "SIGABRT") or not gdb.parameter("gdbext auto-explain"):
            return
        try:
            self._last_fault = _explain(self._last_fault)
        except gdb.GdbError as error:
            if name != "SIGABRT" and not self._complained:  # most aborts have nothing to do with gdbext
                gdb.write(f"{error}\n", gdb.STDERR)
                self._complained = True

    def on_resume(self, event: object) -> None:
        """Handlers run in the order in which they were connected, and GEF's clears the screen. So ours goes last."""
        gdb.events.stop.disconnect(self.on_stop)
        gdb.events.stop.connect(self.on_stop)

    def on_exit(self, event: object) -> None:
        self._last_fault = None

    def before_prompt(self) -> None:
        """Opening a core raises no event of its own, and batch mode has no prompt."""
        thread = gdb.selected_thread()
        if thread is None:
            return
        # A thread's object lasts as long as its process or core is open.
        self._seen = [seen for seen in self._seen if seen.is_valid()]
        if any(seen.inferior == thread.inferior for seen in self._seen):
            return
        self._seen.append(thread)
        if gdb.parameter("gdbext auto-explain") and _is_core():
            with contextlib.suppress(gdb.GdbError):  # most cores have nothing to do with gdbext
                _explain(None)


def _is_core() -> bool:
    stack = gdb.execute("maint print target-stack", to_string=True) or ""
    return "- core " in stack or "- cudacore " in stack


def _explain(last_fault: "Optional[str]") -> "Optional[str]":
    from . import engine

    try:
        fault: Optional[str] = engine.run("auto-explain", "", last_fault=last_fault)["result"]
    except KeyboardInterrupt:  # gdb would show it as an exception in the hook
        return last_fault
    return fault


def register() -> None:
    hooks = _AutoExplain()
    gdb.events.stop.connect(hooks.on_stop)
    gdb.events.cont.connect(hooks.on_resume)
    gdb.events.exited.connect(hooks.on_exit)
    gdb.events.before_prompt.connect(hooks.before_prompt)  # type: ignore[arg-type]
