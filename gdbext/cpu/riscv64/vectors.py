"""The 0.7 draft of the vector extension, which vendors' kernels also call `v`, and which runs no V 1.0 code."""

from dataclasses import replace

from gdbext.cpu.model import Cpu

__all__ = ["maybe_draft", "suspects_draft", "with_draft"]

_CERTAIN = "This CPU's vectors follow the 0.7 draft (XTheadVector), which is incompatible with V 1.0."
_POSSIBLE = "A vendor's kernel also reports `v` for the incompatible 0.7 draft, so V 1.0 is unknown here."


def with_draft(cpu: Cpu) -> Cpu:
    return replace(cpu, present=cpu.present - {"v"}, absent=cpu.absent | {"v"}, remarks=(*cpu.remarks, _CERTAIN))


def maybe_draft(cpu: Cpu) -> Cpu:
    return replace(cpu, present=cpu.present - {"v"}, remarks=(*cpu.remarks, _POSSIBLE))


def suspects_draft(cpu: Cpu) -> bool:
    return _CERTAIN in cpu.remarks or _POSSIBLE in cpu.remarks
