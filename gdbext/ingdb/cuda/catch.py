"""gdb's half of `catch-cuda-error`: keeps a `Watch` on each process, and announces a stop at a failed call."""

import contextlib
from typing import Any, Callable, Dict, Optional

import gdb

from .watch import Failure, Watch, WatchOptions

__all__ = ["configure", "current"]


class _Catcher:
    def __init__(self) -> None:
        self.caught: Optional[Failure] = None
        self._options = WatchOptions()
        self._connected = False
        self._watches: Dict[int, Watch] = {}  # by the number of the inferior

    def configure(self, announce: Callable[[], object], **options: Any) -> None:
        """`announce` describes the failed call when gdb stops at one."""
        self._announce = announce
        self._options = WatchOptions(**options)
        if not self._connected:
            self._connected = True
            gdb.events.new_objfile.connect(self._on_new_file)
            gdb.events.stop.connect(self._on_stop)
            gdb.events.exited.connect(self._on_exit)
            if hasattr(gdb.events, "free_objfile"):  # from gdb 13
                gdb.events.free_objfile.connect(self._on_freed_file)
        selected = gdb.selected_inferior().num
        for number, watch in self._watches.items():
            if number == selected or not self._options.on:  # new breakpoints go into the selected inferior
                watch.configure(self._options)
        self._update_watch()

    def watch(self) -> Optional[Watch]:
        inferior = gdb.selected_inferior()
        watch = self._watches.get(inferior.num)
        return watch if watch and watch.pid == inferior.pid else None

    def _update_watch(self) -> None:
        inferior, watch = gdb.selected_inferior(), self.watch()
        if watch:
            watch.look_for_libraries()
        elif self._options.on and inferior.pid:
            self._forget(inferior.num)
            self._watches[inferior.num] = Watch(inferior.pid)
            self._watches[inferior.num].configure(self._options)

    def _forget(self, number: int) -> None:
        self.caught = None
        if number in self._watches:
            self._watches.pop(number).close()

    def _on_new_file(self, event: "gdb.NewObjFileEvent") -> None:
        objfile = event.new_objfile
        if (objfile.owner or objfile).filename == getattr(objfile.progspace, "filename", None):
            # The main program: after an exec or an attach it is not relocated yet. Wait for the loader's event.
            self._forget(gdb.selected_inferior().num)
        else:
            self._update_watch()

    def _on_freed_file(self, event: "gdb.FreeObjFileEvent") -> None:
        for watch in self._watches.values():
            watch.unload(event.objfile)

    def _on_exit(self, event: "gdb.ExitedEvent") -> None:
        watch = self._watches.get(event.inferior.num)
        if self._options.on and watch and not watch.found_cuda and hasattr(event, "exit_code"):
            gdb.write("catch-cuda-error saw no CUDA driver in this run, and no CUDA runtime with symbols.\n")
        self._forget(event.inferior.num)

    def _on_stop(self, event: "gdb.StopEvent") -> None:
        watch, thread = self.watch(), getattr(event, "inferior_thread", None) or gdb.selected_thread()
        self.caught = watch.failures.pop(thread.ptid, None) if watch and thread else None
        if self.caught:
            with contextlib.suppress(KeyboardInterrupt):  # gdb would show it as an exception in the hook
                try:
                    self._announce()
                except gdb.GdbError as error:
                    gdb.write(f"CUDA error {self.caught.code}.\n{error}\n")


_catcher = _Catcher()
configure = _catcher.configure


def current() -> Optional[Dict[str, Any]]:
    """The failed call that gdb has stopped at, if any, and the most recent kernel launches."""
    watch = _catcher.watch()
    launches = watch.launches.last() if watch else []
    code, call = (watch and _catcher.caught) or (None, None)
    return {"code": code, "call": call, "launches": launches} if code is not None or launches else None
