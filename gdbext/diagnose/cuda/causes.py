"""A CUDA call or kernel failed."""

import re
from collections.abc import Iterator

from gdbext.cuda.failure import CudaFailure
from gdbext.diagnose.advice.data import rows
from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict

__all__ = ["cuda_error"]

_CATCH = "Run it in gdb after `catch-cuda-error`, which stops at the first failing call, with its code."
_BLOCK = "Set `CUDA_LAUNCH_BLOCKING=1` for that, in case an earlier kernel is at fault."
_NULL_PAGES = 1 << 16
_MISALIGNED = 716


def cuda_error(case: Case) -> Finding | None:
    failure = case.crash.cuda
    if failure is None:
        return None
    if failure.error is None and failure.fault is None:
        summary = f"CUDA error: {failure.call or 'a CUDA call'} failed, but its error code was not recorded."
        return Finding(Verdict.CUDA_ERROR, summary, [_CATCH, _BLOCK])
    if failure.error is None and not (failure.fault and failure.fault.exception):
        return Finding(Verdict.NO_FAULT, "No CUDA error: the GPU recorded no exception.")
    details: dict[str, str] = {}
    steps: list[str] = []
    if failure.error and failure.error.about_the_build:
        from gdbext.diagnose.cuda.images import image_findings

        details, steps = image_findings(case)
    return Finding(Verdict.CUDA_ERROR, _summary(failure), [*steps, *_steps(case, failure)], details)


def _summary(failure: CudaFailure) -> str:
    error, fault = failure.error, failure.fault
    if fault and (fault.exception or fault.kernel):
        kernel = f"the kernel {_bare_name(fault.kernel)}" if fault.kernel else "a kernel"
        what = f"stopped with {fault.exception}" if fault.exception else "failed"
        return f"CUDA error{f' {error.code}' if error else ''}: {kernel} {what}."
    assert error is not None
    start = f"CUDA error {error.code}: {error.about}."
    if not error.sticky:
        return start
    return f"{start} An earlier kernel is at fault; {failure.call or 'the call that failed'} only reported it."


def _bare_name(kernel: str) -> str:
    """The name without template arguments or parameters, for the summary. The report's rows give the signature."""
    name = re.split(r"[<(](?!anonymous)", kernel.removeprefix("void "), maxsplit=1)[0]
    return name or kernel


def _steps(case: Case, failure: CudaFailure) -> Iterator[str]:
    error, fault = failure.error, failure.fault
    kinds = {error.kind, *(["sticky"] if error.sticky else [])} if error else {"launch-failure"}
    when = "device" if fault and (fault.kernel or case.location.address) else "host"
    if fault and fault.address is not None and fault.address < _NULL_PAGES:
        yield "The address is null, or close to it: check that the pointer was allocated and passed to the kernel."
    elif when == "device" and error and error.code == _MISALIGNED:
        yield "Make the address a multiple of the access's size. A cast to a wider type, such as `float4`, is typical."
    elif when == "device" and case.location.source_file and "memory-access" in kinds:
        yield "Check the index and the pointer on this line against the size and lifetime of the allocation."
    for row in rows("cuda", case.arch):
        loaded = not row["framework"] or any(re.search(row["framework"], path) for path in case.crash.libraries)
        if loaded and row["when"] in ("", when) and not kinds.isdisjoint(row["kinds"].split()):
            yield row["step"].removesuffix(" Build with `-lineinfo`.") if when == "device" else row["step"]
