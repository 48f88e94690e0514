"""What the two decoders of established x86 instructions have in common."""

from collections import Counter
from typing import Protocol

from gdbext.isa.instruction import Demand, Flow, Instruction, Kind, Syntax

__all__ = ["Decoder", "flow_of", "undecoded"]

FLOWS = {
    **dict.fromkeys(["syscall", "sysenter"], Flow.SYSCALL),
    **dict.fromkeys(["ret", "retf", "iret", "iretd", "iretq", "uiret"], Flow.RETURN),
    **dict.fromkeys(["ud0", "ud1", "ud2", "hlt", "int3"], Flow.STOP),
    **dict.fromkeys(["loop", "loope", "loopne", "xbegin"], Flow.BRANCH),
    "call": Flow.CALL,
    "jmp": Flow.JUMP,
}
INT_0X80 = b"\xcd\x80"


class Decoder(Protocol):
    bitness: int

    def decode(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        """None if the bytes are invalid, cut short or too new."""

    def census(self, data: bytes) -> Counter[Demand] | None:
        """None if this decoder has no faster way than one instruction at a time."""


def flow_of(mnemonic: str, data: bytes) -> Flow:
    if mnemonic == "int" and data.endswith(INT_0X80):
        return Flow.SYSCALL
    return FLOWS.get(mnemonic) or (Flow.BRANCH if mnemonic[0] == "j" else Flow.NEXT)


def undecoded(address: int | None, data: bytes, kind: Kind, remark: str | None = None) -> Instruction:
    return Instruction(address, data, None, kind=kind, exact=False, remark=remark, flow=Flow.STOP)
