"""The CPU that ran a process, as far as the process itself shows it."""

from gdbext.cpu.model import Cpu
from gdbext.evidence.code.program import Program
from gdbext.evidence.platforms import platform
from gdbext.evidence.platforms.base import CpuEvidence
from gdbext.evidence.targets.core import CoreTarget
from gdbext.evidence.targets.target import AT_PLATFORM, Origin, read_string

__all__ = ["recorded_cpu"]

_LONGEST_PLATFORM_NAME = 32


def recorded_cpu(program: Program) -> Cpu | None:
    target = program.target
    if target.origin is Origin.FILE:
        return None
    core = target.core if isinstance(target, CoreTarget) else None
    name_at = target.auxv.get(AT_PLATFORM)
    evidence = CpuEvidence(
        target.machine.name,
        target.auxv,
        platform_name=read_string(target, name_at, _LONGEST_PLATFORM_NAME) if name_at else None,
        runtime_data=[data for _, data in program.modules.runtime_data()],
        # Through a stub gcore records no mappings, and its notes show the stub's registers, not the CPU's.
        notes=core.threads[0].notes if core and target.mappings else {},
        by_gcore=bool(core and core.by_gcore),
        on_this_host=target.origin is Origin.PROCESS,
    )
    return platform(target.machine.name).recorded_cpu(evidence)
