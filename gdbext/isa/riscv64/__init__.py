"""64-bit RISC-V, with RV64GC as the baseline."""

from gdbext.isa.instruction import Architecture
from gdbext.isa.riscv64.architecture import RiscV64
from gdbext.isa.tracing import Tracer

__all__ = ["load", "load_tracer"]


def load(name: str) -> Architecture:
    return RiscV64(name)


def load_tracer(isa: RiscV64) -> Tracer:
    from gdbext.isa.riscv64.tracer import RiscV64Tracer

    return RiscV64Tracer(isa)
