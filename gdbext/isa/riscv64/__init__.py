"""64-bit RISC-V, with RV64GC as the baseline."""

from gdbext.isa.instruction import Architecture
from gdbext.isa.riscv64.architecture import RiscV64

__all__ = ["load"]


def load(name: str) -> Architecture:
    return RiscV64(name)
