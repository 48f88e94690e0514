"""Adds a CUDA failure on the host to a `Crash`."""

import signal
from dataclasses import replace

from gdbext.cuda.errors import error_for
from gdbext.cuda.failure import CudaFailure
from gdbext.elf.file import ElfFile
from gdbext.evidence.code.locate import locate_fully, locate_user_code, package_of
from gdbext.evidence.code.program import Program
from gdbext.evidence.crash import Crash, CudaRequest
from gdbext.evidence.cuda.callers import below_handlers, outside_runtimes
from gdbext.evidence.cuda.host import host_failure
from gdbext.evidence.targets.target import Origin, Thread

__all__ = ["with_cuda"]


def with_cuda(crash: Crash, program: Program, thread: Thread, request: CudaRequest) -> Crash:
    failure, cautions = host_failure(program, thread, request.asked)
    # A catchpoint stops with SIGTRAP; at any other signal, what it caught is in the past.
    if request.caught_code is not None and (thread.signal is None or thread.signal.number == signal.SIGTRAP):
        caught, cautions = error_for(request.caught_code), []
        if not (failure and failure.error == caught and caught.sticky):  # else the log knows the first to report it
            failure = replace(
                failure or CudaFailure("catchpoint"), source="catchpoint", error=caught, call=request.caught_call
            )
        elif failure.call == request.caught_call:
            failure = replace(failure, source="catchpoint")
    crash = replace(crash, warnings=(*crash.warnings, *cautions))
    if failure is None:
        return crash
    launches = tuple(map(program.readable, request.launches))
    crash = replace(crash, cuda=replace(failure, gpu=request.gpu, launches=launches))
    frames = program.target.debugger.frames(thread) or []
    below = below_handlers(frames)
    if frame := outside_runtimes(program, below):
        # A caller's pc is the instruction after its call, and that may be on another line or in another function.
        call = frame.pc - (frame is not frames[0])
        caller = locate_fully(program, call, None, package_of(program, program.image_at(call)))
        user_code = locate_user_code(program, call, below[below.index(frame) :])
        crash = replace(crash, caller=replace(caller, function_offset=None, source_text=None), user_code=user_code)
    if failure.error and failure.error.about_the_build:
        return _with_local_gpu(replace(crash, local_files=_local_files(program)))
    return crash


def _local_files(program: Program) -> tuple[ElfFile, ...]:
    images = (program.image_at(module.end - 1) for module in program.modules.all)
    return tuple(image.elf for image in images if image and image.elf)


def _with_local_gpu(crash: Crash) -> Crash:
    """Only a live process here runs on this machine's GPU, and only with one kind of GPU is it known which."""
    if crash.cuda is None or crash.cuda.gpu or crash.origin is not Origin.PROCESS:
        return crash
    from gdbext.cuda.smi import local_gpus

    gpus = local_gpus()
    if len({gpu.sm for gpu in gpus}) != 1:
        return crash
    return replace(crash, cuda=replace(crash.cuda, gpu=str(gpus[0].sm), driver=crash.cuda.driver or gpus[0].driver))
