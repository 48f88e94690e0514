"""Does each of a file's fat binaries hold code that the GPU can run?"""

from dataclasses import replace

from gdbext.cuda.fatbin import FatBinary
from gdbext.cuda.targets import Fit, GpuTarget
from gdbext.scan.verdict.results import FileScan, GpuScan, Outcome, Reason, worst
from gdbext.words import listed

__all__ = ["with_gpu_code"]

_FEWEST_TO_CHOOSE_AMONG = 10


def with_gpu_code(file: FileScan, found: list[FatBinary], gpu: GpuTarget | None) -> FileScan:
    binaries = [binary for binary in found if not binary.empty] or found * (gpu is None)
    if not binaries:
        return file
    images = {image for binary in binaries for image in binary.images}
    sass, ptx = (tuple(map(str, sorted({i.target for i in images if bool(i.ptx) is kind}))) for kind in (False, True))
    if gpu is None:
        return replace(file, cuda=GpuScan(sass, ptx, len(binaries)))
    fits = [binary.fit(gpu) for binary in binaries]
    failing = [binary for binary, fit in zip(binaries, fits, strict=True) if fit.fails]
    file = replace(file, cuda=GpuScan(sass, ptx, len(binaries), len(failing)))
    if Fit.PTX_IF_DRIVER in fits:
        versions = (i.ptx for b, fit in zip(binaries, fits, strict=True) if fit is Fit.PTX_IF_DRIVER for i in b.images)
        major, minor = max(filter(None, versions))
        warning = f"Some of its code for {gpu} is only PTX, which needs a driver that compiles PTX {major}.{minor}."
        file = replace(file, warnings=(*file.warnings, warning))
    verdict, summary = _judge(binaries, failing, gpu, Fit.UNKNOWN in fits)
    if verdict is Outcome.RUNS:
        return replace(file, summary=f"{file.summary}, and {summary}" if file.arch else summary)
    if worst([file.verdict, verdict]) is file.verdict:
        return replace(file, summary=f"{file.summary}; it also {summary}")
    return replace(file, verdict=verdict, summary=summary, reason=Reason.GPU)


def _judge(
    binaries: list[FatBinary], failing: list[FatBinary], gpu: GpuTarget, unreadable: bool
) -> tuple[Outcome, str]:
    if not failing:
        if unreadable:
            return Outcome.UNSURE, f"has a fat binary that is damaged or not yet linked, and may lack code for {gpu}"
        return Outcome.RUNS, f"has code for {gpu} in each fat binary"
    targets = listed(map(str, sorted({image.target for binary in failing for image in binary.images})))
    if len(failing) == len(binaries):
        return Outcome.FAULTS, f"has no code that {gpu} can run: it was built for {targets}"
    if any(binary.relocatable for binary in binaries) and not any(binary.relocatable for binary in failing):
        return Outcome.UNSURE, f"was linked for {targets}, and runs on {gpu} only if the driver can link it again"
    some = f"has no code for {gpu} in {len(failing):,} of its {len(binaries):,} fat binaries"
    # NVIDIA's libraries, and those built on CUTLASS, have kernels for each GPU and launch only the ones that fit.
    specific = all(image.target.suffix for binary in failing for image in binary.images)
    if specific or len(binaries) >= _FEWEST_TO_CHOOSE_AMONG:
        return Outcome.UNSURE, f"{some}, which may be kernels that it launches only on other GPUs"
    return Outcome.FAULTS, f"{some}: only for {targets}"
