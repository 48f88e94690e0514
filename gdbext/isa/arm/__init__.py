"""32-bit Arm, in Arm and in Thumb state. The baseline is Armv6K without floating point."""

from gdbext.isa.arm.architecture import Arm
from gdbext.isa.instruction import Architecture

__all__ = ["load"]


def load(name: str) -> Architecture:
    return Arm(name)
