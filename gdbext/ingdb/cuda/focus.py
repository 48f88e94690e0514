"""What cuda-gdb knows of the GPU. In any other gdb there is no `gdb.cuda`."""

import contextlib
import re
from typing import Any, Dict, Iterator, List, Optional

import gdb

from ..charset import output_of, path_of

__all__ = ["gpu_stop", "on_gpu"]

_cuda: Any = getattr(gdb, "cuda", None)
_REGISTER = re.compile(r"^(U?[RP]\d+) +0x([0-9a-f]+)", re.MULTILINE)


def on_gpu() -> bool:
    """Whether the stop is on the GPU. A warp that has exited leaves no focus, so device exceptions count too."""
    if _cuda is None:
        return False
    with contextlib.suppress(RuntimeError):
        return (
            _cuda.get_focus_physical() is not None
            or "- cudacore " in output_of("maint print target-stack")
            or any(device.has_exception for device in _cuda.devices())
        )
    return False


def gpu_stop() -> Dict[str, Any]:
    """Describes the warp in focus if it faulted, else the first fault found, else the warp in focus anyway."""
    focus = _cuda.get_focus_physical()
    focused = [_in_warp(_cuda.warp(focus.device_id, focus.sm_id, focus.warp_id), focus)] if focus is not None else []
    faults = [stop for stop in focused if stop["exception"]] or list(_faults(focus))
    stop: Dict[str, Any] = min(faults or focused or [{"device": 0}], key=lambda stop: "block" not in stop)
    device = _cuda.device(stop["device"])
    files = list(filter(None, map(path_of, gdb.objfiles())))
    return dict(stop, name=device.name, gpu=device.sm_type, files=files, registers=_registers() if focused else {})


def _faults(focus: Any) -> Iterator[Dict[str, Any]]:
    for device in _cuda.devices():
        for sm in device.sms():
            found = [_in_warp(warp, focus) for warp in sm.warps() if warp.is_valid]
            yield from (stop for stop in found if stop["exception"])
            if _attribute(sm, "exception"):
                yield {"device": device.device_id, "exception": sm.exception, "error_pc": _attribute(sm, "errorpc")}


def _in_warp(warp: Any, focus: Any) -> Dict[str, Any]:
    lanes = [lane for lane in warp.lanes() if lane.is_valid]
    faulted = [lane for lane in lanes if lane.exception]
    faulted = [lane for lane in faulted if lane.is_active] or faulted
    place = (warp.device_id, warp.sm_id, warp.warp_id)
    here = focus is not None and place == (focus.device_id, focus.sm_id, focus.warp_id)
    return {
        "device": warp.device_id,
        "exception": faulted[0].exception if faulted else 0,
        "error_pc": _attribute(warp, "errorpc") or _attribute(_cuda.sm(warp.device_id, warp.sm_id), "errorpc"),
        "block": _index(warp.block_idx),
        "kernel": _address_in_kernel() if here else None,
        "lanes": [
            {"thread": _index(lane.thread_idx), "pc": lane.pc, "focus": here and lane.lane_id == focus.lane_id}
            for lane in faulted
        ],
    }


def _address_in_kernel() -> Optional[int]:
    """The pc of the outermost frame, which is the kernel's own rather than that of a device function."""
    frame: Optional[gdb.Frame] = gdb.newest_frame()
    address = None
    with contextlib.suppress(gdb.error):
        while frame is not None:
            address, frame = frame.pc(), frame.older()
    return address


def _registers() -> Dict[str, int]:
    """The registers of the lane in focus, in its innermost frame."""
    selected = gdb.selected_frame()
    try:
        gdb.newest_frame().select()
        return {name: int(value, 16) for name, value in _REGISTER.findall(output_of("info all-registers"))}
    except gdb.error:
        return {}
    finally:
        selected.select()


def _attribute(thing: Any, name: str) -> Any:
    """None if this release of cuda-gdb lacks the attribute, or reading it fails as the GPU did not record it."""
    try:
        return getattr(thing, name, None)
    except RuntimeError:
        return None


def _index(index: Any) -> List[int]:
    return [index.x, index.y, index.z]
