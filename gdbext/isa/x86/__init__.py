"""x86-64 and i386: decoded by iced-x86 where it is installed, else by capstone and a table of opcodes."""

from typing import TYPE_CHECKING

from gdbext.isa.instruction import Architecture
from gdbext.isa.x86.architecture import X86

if TYPE_CHECKING:
    from gdbext.isa.tracing import Tracer

__all__ = ["BITNESS", "load", "load_tracer"]

BITNESS = {"x86_64": 64, "i386": 32}


def load(name: str) -> Architecture:
    try:
        from gdbext.isa.x86.iced import IcedDecoder
    except ImportError:
        from gdbext.isa.x86.fallback import FallbackDecoder

        return X86(name, FallbackDecoder(BITNESS[name]))
    return X86(name, IcedDecoder(BITNESS[name]))


def load_tracer(isa: X86) -> "Tracer":
    try:
        from gdbext.isa.x86.iced_tracer import IcedTracer
    except ImportError:
        from gdbext.isa.x86.tracer import X86Tracer

        return X86Tracer(isa)
    return IcedTracer(isa)
