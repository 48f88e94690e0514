"""The rows of a report that describe a CUDA error."""

from collections.abc import Iterator

from gdbext.cuda.failure import CudaFailure, DeviceFault
from gdbext.cuda.opcodes import tried_architectures
from gdbext.render.document import Code, Marked, Row
from gdbext.render.phrases import joined, short_name

__all__ = ["architectures_in_brief", "cuda_rows"]

_SOURCES = {
    "driver-log": "the driver's log",
    "exception": "an uncaught C++ exception",
    "abort-message": "the abort message",
    "printed-text": "what the program printed",
    "catchpoint": "catch-cuda-error",
    "text": "the pasted text",
}


def cuda_rows(failure: CudaFailure) -> Iterator[Row]:
    fault = failure.fault or DeviceFault()
    if error := failure.error:
        source = f" (from {_SOURCES[failure.source]})" if failure.source in _SOURCES else ""
        yield "error", [f"{error.code} ", Code(error.name), source]
        if error.sticky:
            yield "", [Marked("sticky:", "bad"), " every later CUDA call of the process returns it"]
    if failure.call:
        yield "reported by", [Code(failure.call)]
    if failure.message:
        yield "message", [failure.message.replace("`", "'")]
    if failure.launches:
        yield "suspects", [*joined(map(short_name, reversed(failure.launches))), " (last launched first)"]
    if failure.others:
        yield "other errors", ["; ".join(failure.others)]
    if fault.kernel:
        yield "kernel", [short_name(fault.kernel), f", {fault.registers} registers a thread" if fault.registers else ""]
    if fault.block or fault.thread:
        indices = (f"{name} {index}" for name, index in (("block", fault.block), ("thread", fault.thread)) if index)
        doubt = "" if fault.thread_at_fault or not fault.thread else ", or another of its warp"
        yield "thread", [", ".join(indices) + doubt]
    if fault.address is not None:
        yield (
            "touched",
            [Code(hex(fault.address)), "" if fault.thread_at_fault else " in that thread"],
        )
    if gpu := [part for part in (fault.device, failure.gpu) if part]:
        yield "gpu", [", ".join(gpu)]
    if failure.driver:
        yield "driver", [failure.driver]


def architectures_in_brief(names: tuple[str, ...]) -> str:
    every = tried_architectures()
    return f"{names[0]} to {names[-1]}" if len(names) > 2 and names == every[-len(names) :] else ", ".join(names)
