"""32-bit Arm, in Arm and in Thumb state. The baseline is Armv6K without floating point."""

from gdbext.isa.arm.architecture import Arm
from gdbext.isa.instruction import Architecture
from gdbext.isa.tracing import Tracer

__all__ = ["load", "load_tracer"]


def load(name: str) -> Architecture:
    return Arm(name)


def load_tracer(isa: Arm) -> Tracer:
    from gdbext.isa.arm.tracer import ArmTracer

    return ArmTracer(isa)
