"""cuda-gdb in device focus. It cannot read device code as memory, but it keeps each relocated cubin in a file."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gdbext.elf.file import ElfFile
from gdbext.errors import InputError, UsageError
from gdbext.evidence.channel import GdbRefused
from gdbext.evidence.crash import Crash
from gdbext.evidence.program import Function
from gdbext.evidence.session import Session

__all__ = ["crash_in_focus", "function_in_focus", "in_device_focus", "values_in_focus"]

_REGISTER_BYTES = 4
_ONE_OF_A_WARP = "The GPU blames a warp, not one thread: `cuda lane N` moves the focus to another of its {} threads."


def in_device_focus(session: Session) -> bool:
    return bool(session.state.get("device_focus"))


def crash_in_focus(session: Session) -> Crash:
    from gdbext.cuda.cubin import function_among
    from gdbext.evidence.cuda.device import Lane, Stop, crash_at

    found = _stop(session)
    function_at = partial(function_among, _files(found))
    names = [f"{bank}{n}" for bank, count in (("R", 255), ("UR", 63), ("P", 7)) for n in range(count)]
    registers = session.channel.ask("device_registers", names) if found["focused"] else {}
    stop = Stop(
        found["sm"],
        found["device"],
        exception=found.get("exception", 0),
        error_pc=found.get("error_pc"),
        kernel_address=found["kernel_address"],
        block=tuple(found["block"]) if "block" in found else None,
        lanes=[Lane(tuple(found["thread"]), found["pc"], registers)] if "thread" in found else [],
    )
    if found.get("threads", 0) > 1:
        stop = replace(stop, warnings=(_ONE_OF_A_WARP.format(found["threads"]),))
    return crash_at(stop, function_at, session.executable or "cuda-gdb", session.origin, "cuda-gdb", session)


def function_in_focus(session: Session, address: int | None) -> Function | None:
    """By default the faulting function, else the selected one. None if `address` is not in device code."""
    from gdbext.cuda.cubin import function_among
    from gdbext.evidence.cuda.device import decoded

    found = _stop(session)
    if address is None:
        address = found.get("error_pc") or session.selected_pc()
    code = None if address is None else function_among(_files(found), address)
    if code is None:
        return None
    function, notes = decoded(code, found["sm"], session)
    if notes:
        raise UsageError("the function's registers are not known", " ".join(notes))
    return function


def values_in_focus(session: Session, names: list[str]) -> dict[str, bytes | None]:
    values = session.channel.ask("device_registers", names)
    return {name: values[name].to_bytes(_REGISTER_BYTES, "little") if name in values else None for name in names}


def _stop(session: Session) -> dict[str, Any]:
    try:
        return dict(session.channel.ask("device_stop"))
    except GdbRefused as error:
        raise UsageError(f"cuda-gdb cannot show the GPU's state: {error}", "Try `info cuda kernels`.") from None


def _files(found: dict[str, Any]) -> list[ElfFile]:
    files = []
    for path in found["files"]:
        with suppress(InputError):
            files.append(ElfFile(path))
    return files
