"""Finds the failing CUDA calls of one process.

At first there is a breakpoint on every API function, and one at each call's return address to read the result. If the
driver has `cuLogsRegisterCallback`, the first driver call is diverted to register an empty function of the driver's as
the log callback, and one breakpoint there sees the errors. The log omits errors from before initialisation, so each
library keeps its breakpoints until a call that needs an initialised CUDA has succeeded in it.
"""

import contextlib
import re
from functools import partial
from typing import Callable, Dict, List, NamedTuple, Optional, Set, Tuple

import gdb

from .. import calls
from .launches import Launches, concerns_launches, is_launch
from .symbols import Library, library_in

__all__ = ["Failure", "Watch", "WatchOptions"]

_REGISTER_CALLBACK, _CALLBACK, _MESSAGE_ARGUMENT = "cuLogsRegisterCallback", "cudbgReportDriverApiError", 2
_LOGGED_FAILURE = re.compile(r"Returning (\d+) \(\w+\) from (\w+)")
_IN_CUDA_GDB = hasattr(gdb, "cuda")  # cuda-gdb has its own breakpoint on _CALLBACK, so the log is not used there
_CALL = re.compile(r"cu(da)?[A-Z]\w+$|__cudaLaunchKernel")
# These return no error code, repeat an earlier call's, or fail routinely while probing what the driver supports or,
# as in each process of PyTorch's, whether the thread has a context yet.
_NOT_WATCHED = re.compile(
    r"cu(da)?(GetError|GetLastError|PeekAtLastError|CreateChannelDesc|GetProcAddress|GetExportTable|Logs|CtxGetDevice)"
)
_WORKS_UNINITIALISED = re.compile(
    r"cu(da)?(\w+GetVersion|GetDriverEntryPoint|LibraryLoad|Coredump|ModuleGetLoadingMode)"
)
_NOT_FAILURES = (0, 4, 600)  # success, shutting down, not ready yet

Ptid = Tuple[int, int, int]


class WatchOptions(NamedTuple):
    on: bool = False
    launches: int = 0
    by_name: bool = False


class Failure(NamedTuple):
    code: int
    call: str


class _Call(NamedTuple):
    name: str
    owner: "_LoadedLibrary"
    on_success: Optional[Callable[[], None]]


class _Point(gdb.Breakpoint):
    def __init__(self, address: int, action: Callable[[], bool]) -> None:
        super().__init__(f"*{address:#x}", internal=True)
        self.silent = True
        self._action = action

    def stop(self) -> bool:
        try:
            return self._action()
        except gdb.error:  # a bad pointer among the arguments, which the call itself will report
            return False


class _LoadedLibrary:
    def __init__(self, objfile: gdb.Objfile, library: Library) -> None:
        self.objfile = objfile
        self.library = library
        self.points: Dict[str, _Point] = {}
        self.initialised = False
        self.left_to_log: Set[str] = set()  # functions that the log covers even before `initialised`


class Watch:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.launches = Launches()
        self.failures: Dict[Ptid, Failure] = {}
        self.found_cuda = False
        self._on = self._by_name = False
        self._seen: List[gdb.Objfile] = []
        self._loaded: List[_LoadedLibrary] = []
        self._return_points: Dict[int, _Point] = {}
        self._open_calls: Dict[Ptid, Dict[int, _Call]] = {}
        self._detour: Optional[calls.Detour] = None
        self._has_callback: Optional[bool] = None

    def configure(self, options: WatchOptions) -> None:
        self._on, self.launches.limit = options.on, options.launches
        self._by_name = options.by_name or _IN_CUDA_GDB
        self._open_calls.clear()
        self._drop_return_points()
        self.look_for_libraries()
        for loaded in self._loaded:
            self._place_points(loaded)

    def look_for_libraries(self) -> None:
        for loaded in [loaded for loaded in self._loaded if not loaded.objfile.is_valid()]:
            self.unload(loaded.objfile)
        self._seen = [objfile for objfile in self._seen if objfile.is_valid()]
        for objfile in [objfile for objfile in gdb.objfiles() if objfile not in self._seen] if self._on else ():
            self._seen.append(objfile)
            library = library_in(objfile)
            if library:
                self.found_cuda = True
                self._loaded.append(_LoadedLibrary(objfile, library))
                self._place_points(self._loaded[-1])

    def unload(self, objfile: gdb.Objfile) -> None:
        for loaded in [loaded for loaded in self._loaded if loaded.objfile is objfile]:
            self._loaded.remove(loaded)
            for point in loaded.points.values():
                _delete(point)
            if loaded.library.is_driver:
                self._has_callback = self._detour = None
        if not self._loaded:
            self._drop_return_points()

    def close(self) -> None:
        for loaded in list(self._loaded):
            self.unload(loaded.objfile)

    def _drop_return_points(self) -> None:
        while self._return_points:
            _delete(self._return_points.popitem()[1])

    def _place_points(self, loaded: _LoadedLibrary) -> None:
        """Never call this from a breakpoint's `stop` method: gdb forbids deleting breakpoints there."""
        for name, address in loaded.library.functions.items():
            if not self._wants(loaded, name):
                if name in loaded.points:
                    _delete(loaded.points.pop(name))
            elif name in loaded.points:
                loaded.points[name].enabled = True
            else:
                action = self._at_log if name == _CALLBACK else partial(self._at_entry, loaded, name)
                loaded.points[name] = _Point(address, action)

    def _wants(self, loaded: _LoadedLibrary, name: str) -> bool:
        if self._detour and self._detour.start == loaded.library.functions[name]:
            return True
        if name == _CALLBACK:
            return self._on and not self._by_name
        return self._checks(loaded, name) or (self.launches.limit > 0 and concerns_launches(name))

    def _checks(self, loaded: _LoadedLibrary, name: str) -> bool:
        logged = self._has_callback and not self._by_name and (loaded.initialised or name in loaded.left_to_log)
        return self._on and not logged and bool(_CALL.match(name)) and not _NOT_WATCHED.match(name)

    def _at_entry(self, loaded: _LoadedLibrary, name: str) -> bool:
        if not calls.is_supported() or (loaded.library.is_driver and self._divert_to_register(loaded.library)):
            return False
        caller, open_calls = calls.return_address(), self._open_calls.setdefault(_ptid(), {})
        on_success = None
        if self.launches.limit and concerns_launches(name):
            on_success = self.launches.at_entry(name, any(is_launch(call.name) for call in open_calls.values()))
        if on_success or (self.launches.limit and is_launch(name)) or self._checks(loaded, name):
            open_calls[caller] = _Call(name, loaded, on_success)
            if caller not in self._return_points:
                self._return_points[caller] = _Point(caller, partial(self._at_return, caller))
            self._return_points[caller].enabled = True
        return False

    def _divert_to_register(self, driver: Library) -> bool:
        """Starts or ends the detour that registers the log callback. True if the thread has just been sent on it."""
        if self._detour and self._detour.is_back():
            self._has_callback, self._detour = self._detour.end() == 0, None
        elif self._has_callback is None and not self._by_name:
            self._has_callback = False
            if {_REGISTER_CALLBACK, _CALLBACK} <= driver.functions.keys():
                self._detour = calls.Detour(driver.functions[_REGISTER_CALLBACK], driver.functions[_CALLBACK], 0, 0)
                return True
        return False

    def _at_return(self, address: int) -> bool:
        call = self._open_calls.get(_ptid(), {}).pop(address, None)
        if (
            self._has_callback
            and not self._by_name
            and not any(address in open_calls for open_calls in self._open_calls.values())
        ):
            self._return_points[address].enabled = False
        if call is None:
            return False
        code = calls.result()
        if code == 0:
            self._after_success(call)
        return bool(_CALL.match(call.name)) and self._fails(code, call.name)

    def _after_success(self, call: _Call) -> None:
        if call.on_success:
            call.on_success()
        loaded = call.owner
        if not self._has_callback or self._by_name or loaded.initialised:
            return
        loaded.left_to_log.add(call.name)
        loaded.initialised = not _WORKS_UNINITIALISED.match(call.name)
        for name, point in loaded.points.items():
            if point.enabled and not self._wants(loaded, name):
                point.enabled = False

    def _at_log(self) -> bool:
        logged = _LOGGED_FAILURE.search(calls.string_at(calls.argument(_MESSAGE_ARGUMENT)))
        if logged is None or _NOT_WATCHED.match(logged.group(2)):
            return False
        return self._fails(int(logged.group(1)), logged.group(2))

    def _fails(self, code: int, call: str) -> bool:
        if code in _NOT_FAILURES:
            return False
        self._open_calls.pop(_ptid(), None)  # the enclosing calls are about to return the same error
        self.failures[_ptid()] = Failure(code, call)
        return True


def _ptid() -> Ptid:
    return gdb.selected_thread().ptid


def _delete(point: _Point) -> None:
    with contextlib.suppress(RuntimeError):  # gdb has deleted it
        point.delete()
