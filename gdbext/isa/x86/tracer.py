"""Following x86 code by its text, for hosts without iced-x86."""

import re

from gdbext.isa.instruction import Instruction
from gdbext.isa.tracing import Effect, Look, Memory, Step, Tracer
from gdbext.isa.x86.architecture import X86
from gdbext.isa.x86.effects import ODD, Operand, effect_of, whole_register

__all__ = ["X86Tracer"]

_OPERANDS = re.compile(r"(?:(?:lock|rep\w*|notrack|bnd) )*\w+ (.*)")
_MEMORY = re.compile(r"(?:(\w+) ptr )?(\w+:)?\[(.*)\].*")
_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32, "zmmword": 64}


class X86Tracer(Tracer):
    result, stack = "ax", "sp"
    # The leaves of CPUID for the highest leaf, caches, topology, frequency and the brand string.
    questions_without_features = frozenset({0, 2, 4, 0xB, 0x15, 0x16, 0x1F, 0x80000000, *range(0x80000002, 0x80000008)})
    padding = bytes.fromhex("00 90 cc 66 2e 0f 1f 40 44 80 84 8d b4 26 74 76 b6")

    def __init__(self, isa: X86) -> None:
        super().__init__(isa)
        self.bitness = isa.decoder.bitness
        self.return_address_bytes = self.bitness // 8
        wide = self.bitness == 64
        self.arguments = ("di", "si", "dx", "cx", "r8", "r9") if wide else ()
        self.private_arguments = () if wide else ("ax", "dx", "cx")
        self.preserved = frozenset({"bx", "bp", "sp", *(("r12", "r13", "r14", "r15") if wide else ("si", "di"))})

    def parts(self, step: Step) -> tuple[str, list[Operand]]:
        """The mnemonic and the operands."""
        found = _OPERANDS.fullmatch(step.raw.text or "")
        operands = [_operand(text.strip(), step.end) for text in found[1].split(",")] if found else []
        return step.raw.mnemonic or "nop", operands

    def effect(self, step: Step) -> Effect:
        return effect_of(*self.parts(step), self.return_address_bytes)

    def look_of(self, found: Instruction) -> Look:
        if ODD.fullmatch(found.mnemonic or "") or not any(found.data):
            return Look.ODD
        return Look.FILLER if found.mnemonic == "int3" else super().look_of(found)


def _operand(text: str, end: int) -> Operand:
    found = _MEMORY.fullmatch(text)
    if found is None:
        return int(text, 0) if re.fullmatch(r"-?(0x[0-9a-f]+|[1-9]\d*|0)", text) else text
    registers, offset = [found[2]] if found[2] in ("fs:", "gs:") else [], 0
    for term in filter(None, found[3].replace(" ", "").replace("-", "+-").split("+")):
        if isinstance(part := end if term == "rip" else _operand(term.partition("*")[0], end), int):
            offset += part
        elif isinstance(part, str):
            registers += [""] * ("*" in term and not registers) + [whole_register(part)]
    base, index, *_ = [*registers, "", ""]
    shift = "1248".find(found[3].partition("*")[2][:1])
    return Memory(base or None, index or None, offset, _SIZES.get(found[1], 0), shift)
