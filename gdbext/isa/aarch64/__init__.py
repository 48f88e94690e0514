"""AArch64: capstone writes the text, and one set of rules judges text from any disassembler."""

from gdbext.isa.aarch64.architecture import AArch64
from gdbext.isa.instruction import Architecture

__all__ = ["load"]


def load(name: str) -> Architecture:
    return AArch64(name)
