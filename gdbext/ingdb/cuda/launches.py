"""The most recent kernel launches. A launch passes only a handle, so the calls that create handles are watched too."""

import re
from typing import Callable, Dict, List, Optional

from .. import calls
from . import symbols

__all__ = ["Launches", "concerns_launches", "is_launch"]

# From cuda.h, cuda_runtime_api.h and crt/host_runtime.h. Numbers are positions of arguments.
_KERNEL_OF_LAUNCH = {
    "cuLaunchKernel": 0,
    "cuLaunchKernelEx": 1,
    "cuLaunchCooperativeKernel": 0,
    "cudaLaunchKernel": 0,
    "cudaLaunchKernelExC": 1,
    "cudaLaunchCooperativeKernel": 0,
    "__cudaLaunchKernel": 0,
}
_GRAPH_LAUNCHES = ("cuGraphLaunch", "cudaGraphLaunch")
# These store a new handle through their first argument. The number is the position of the name or the old handle.
_HANDLE_FROM_NAME = {"cuModuleGetFunction": 2, "cuLibraryGetKernel": 2, "cudaLibraryGetKernel": 2}
_HANDLE_FROM_HANDLE = {"cuKernelGetFunction": 1, "cudaGetKernel": 1, "cudaGetFuncBySymbol": 1, "__cudaGetKernel": 1}
_REGISTER, _REGISTERED_HANDLE, _REGISTERED_NAME = "__cudaRegisterFunction", 1, 3
_LAUNCHES = {*_KERNEL_OF_LAUNCH, *_GRAPH_LAUNCHES}
_ALL = {*_LAUNCHES, *_HANDLE_FROM_NAME, *_HANDLE_FROM_HANDLE, _REGISTER}


def concerns_launches(function: str) -> bool:
    return _without_api_suffix(function) in _ALL


def is_launch(function: str) -> bool:
    return _without_api_suffix(function) in _LAUNCHES


class Launches:
    def __init__(self) -> None:
        self.limit = 0
        self._kernels: List[str] = []
        self._names: Dict[int, str] = {}

    def last(self) -> List[str]:
        return self._kernels[-self.limit :] if self.limit else []

    def at_entry(self, function: str, nested: bool) -> Optional[Callable[[], None]]:
        """Records a call at its entry, and returns what to run once it has succeeded, if anything.

        A launch that is `nested` in another is the same one, on its way through the runtime and the driver.
        """
        function = _without_api_suffix(function)
        if function in _HANDLE_FROM_NAME:
            return self._name_recorder(calls.string_at(calls.argument(_HANDLE_FROM_NAME[function])))
        if function in _HANDLE_FROM_HANDLE:
            return self._name_recorder(self._name(calls.argument(_HANDLE_FROM_HANDLE[function])))
        if function == _REGISTER:
            self._names[calls.argument(_REGISTERED_HANDLE)] = calls.string_at(calls.argument(_REGISTERED_NAME))
        elif not nested:
            graph = function in _GRAPH_LAUNCHES
            kernel = "(a graph)" if graph else self._name(calls.argument(_KERNEL_OF_LAUNCH[function]))
            self._kernels = [*self.last(), kernel]
        return None

    def _name_recorder(self, name: str) -> Callable[[], None]:
        place = calls.argument(0)
        return lambda: self._names.update({calls.pointer_at(place): name})

    def _name(self, handle: int) -> str:
        """The kernel's name. In the runtime API, a handle is the address of a host stub with the same name."""
        if handle not in self._names:
            self._names[handle] = symbols.symbol_at(handle) or f"(unknown kernel {handle:#x})"
        return self._names[handle]


def _without_api_suffix(function: str) -> str:
    return re.sub(r"(_v\d+)?(_pt[sd][sz])?$", "", function)
