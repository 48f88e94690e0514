"""AArch64: capstone writes the text, and one set of rules judges text from any disassembler."""

from gdbext.isa.aarch64.architecture import AArch64
from gdbext.isa.instruction import Architecture
from gdbext.isa.tracing import Tracer

__all__ = ["load", "load_tracer"]


def load(name: str) -> Architecture:
    return AArch64(name)


def load_tracer(isa: AArch64) -> Tracer:
    from gdbext.isa.aarch64.tracer import AArch64Tracer

    return AArch64Tracer(isa)
