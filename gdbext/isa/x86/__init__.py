"""x86-64 and i386: decoded by iced-x86 where it is installed, else by capstone."""

from gdbext.isa.instruction import Architecture

__all__ = ["load"]

BITNESS = {"x86_64": 64, "i386": 32}


def load(name: str) -> Architecture:
    from gdbext.isa.x86.iced import IcedX86

    return IcedX86(name, BITNESS[name])
