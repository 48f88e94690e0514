"""This machine's GPUs. They say nothing about a core or a log, which may come from another machine."""

import subprocess
from dataclasses import dataclass

from gdbext.cuda.targets import GpuTarget, target_named

__all__ = ["LocalGpu", "local_gpus"]

_QUERY = ("nvidia-smi", "--query-gpu=compute_cap,driver_version,name", "--format=csv,noheader")


@dataclass(frozen=True)
class LocalGpu:
    sm: GpuTarget
    driver: str
    name: str


def local_gpus(timeout: float = 5) -> tuple[LocalGpu, ...]:
    """Empty unless nvidia-smi describes every GPU in time. It hangs when one has stopped answering."""
    try:
        done = subprocess.run(_QUERY, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    gpus = [_gpu(line) for line in done.stdout.decode(errors="replace").splitlines() if line.strip()]
    return () if None in gpus else tuple(filter(None, gpus))


def _gpu(line: str) -> LocalGpu | None:
    capability, *rest = (cell.strip() for cell in line.split(",", 2))
    target = target_named(capability)
    return LocalGpu(target, *rest) if target and len(rest) == 2 else None
