"""The GPU as cuda-gdb shows it. The code comes from its copies of the relocated cubins, since it cannot read code."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from gdbext.cuda.cubin import DeviceFunction, function_in
from gdbext.cuda.exceptions import exception_for
from gdbext.cuda.targets import target_named
from gdbext.elf.file import ElfFile
from gdbext.errors import InputError, SetupError, UsageError
from gdbext.evidence.code.program import Function
from gdbext.evidence.crash import Crash
from gdbext.evidence.cuda.device import (
    DeviceCode,
    DeviceStop,
    Lane,
    crash_from_stop,
    function_from,
    readable,
    why_no_text,
)
from gdbext.evidence.targets.channel import GdbRefused
from gdbext.evidence.targets.session import Session
from gdbext.evidence.targets.target import Origin

__all__ = ["Focus"]

_REGISTER_BYTES = 4


class Focus:
    """For a session whose state says `on_gpu`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        try:
            self._seen: dict[str, Any] = session.channel.ask("gpu_stop")
        except GdbRefused as error:
            cause = f"cuda-gdb cannot read the GPU's state: {str(error).partition(chr(10))[0]}"
            raise UsageError(cause, "Stop the program first; for a dump, `explain-cuda DUMP` reads it.") from None
        self._gpu = target_named(self._seen["gpu"])
        self.error_pc: int | None = self._seen.get("error_pc") if self._seen.get("exception") else None

    def crash(self) -> Crash:
        stop = DeviceStop(self._gpu, self._seen["name"])
        if exception := exception_for(self._seen.get("exception", 0)):
            stop = replace(self._about_fault(stop), exception=exception)
        dump = "- cudacore " in self._session.channel.ask("listing", "maint print target-stack")
        origin = Origin.CORE if dump else self._session.origin
        return crash_from_stop(stop, self._session.input_name() or "cuda-gdb", origin, "cuda-gdb")

    def function_at(self, address: int) -> Function | None:
        """None for the host's code."""
        found = self._find(address)
        function = found and function_from(self._code(found), self._gpu)
        if found and not function:
            raise SetupError(*why_no_text(self._gpu))
        return function or None

    def values(self, names: list[str]) -> dict[str, bytes | None]:
        """In the lane in focus."""
        known = self._seen["registers"]
        return {name: known[name].to_bytes(_REGISTER_BYTES, "little") if name in known else None for name in names}

    def _about_fault(self, stop: DeviceStop) -> DeviceStop:
        seen = self._seen
        found = self._find(self.error_pc)
        outer = found if found and found.in_kernel else self._find(seen.get("kernel"))
        kernel = outer if outer and outer.in_kernel else None
        lanes = sorted(seen.get("lanes", ()), key=lambda lane: not lane["focus"])
        return replace(
            stop,
            error_pc=self.error_pc,
            kernel=readable(kernel.owner, self._session) if kernel else None,
            registers=kernel.registers if kernel else None,
            block=tuple(seen["block"]) if "block" in seen else None,
            lanes=[Lane(tuple(it["thread"]), it["pc"], seen["registers"] if it["focus"] else {}) for it in lanes],
            code=self._code(found) if found else None,
            calls=found.calls_at(self.error_pc) if found and self.error_pc else (),
            exited="block" not in seen,
        )

    def _code(self, function: DeviceFunction) -> DeviceCode:
        return DeviceCode(readable(function.name, self._session), function.start, function.code)

    def _find(self, address: int | None) -> DeviceFunction | None:
        found = (function_in(cubin, address) for cubin in self._cubins) if address else ()
        return next(filter(None, found), None)

    @cached_property
    def _cubins(self) -> list[ElfFile]:
        files = []
        for path in self._seen["files"]:
            try:
                files.append(ElfFile(path))
            except InputError:  # some of gdb's have no file
                continue
        return [file for file in files if file.section(".nv.info")]
