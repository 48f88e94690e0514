"""Remembers which thread last stopped, and why: gdb itself forgets once the user selects another."""

import contextlib

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

__all__ = ["last", "register"]

last: "Dict[str, Any]" = {}


def _on_stop(event: "gdb.StopEvent") -> None:
    thread = getattr(event, "inferior_thread", None) or gdb.selected_thread()
    last.clear()
    if thread is not None:
        name = getattr(event, "stop_signal", None)
        last.update(ptid=thread.ptid, signal=name, pc=None)
        if name == "SIGILL" and thread == gdb.selected_thread():  # the user may yet move it
            with contextlib.suppress(gdb.error):
                last["pc"] = gdb.newest_frame().pc()


def _forget(event: object) -> None:
    last.clear()


def register() -> None:
    gdb.events.stop.connect(_on_stop)
    gdb.events.exited.connect(_forget)
    gdb.events.cont.connect(_forget)
