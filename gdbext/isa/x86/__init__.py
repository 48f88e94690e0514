"""x86-64 and i386: decoded by iced-x86 where it is installed, else by capstone and a table of opcodes."""

from gdbext.isa.instruction import Architecture
from gdbext.isa.x86.architecture import X86

__all__ = ["BITNESS", "load"]

BITNESS = {"x86_64": 64, "i386": 32}


def load(name: str) -> Architecture:
    try:
        from gdbext.isa.x86.iced import IcedDecoder
    except ImportError:
        from gdbext.isa.x86.fallback import FallbackDecoder

        return X86(name, FallbackDecoder(BITNESS[name]))
    return X86(name, IcedDecoder(BITNESS[name]))
