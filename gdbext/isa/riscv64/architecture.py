"""RV64 behind the interface that every architecture has."""

import re
from collections import Counter
from collections.abc import Iterator

from gdbext.isa.capstone_base import CapstoneArchitecture, demand_of
from gdbext.isa.instruction import Demand, Instruction, Syntax
from gdbext.isa.riscv64.addresses import with_addresses
from gdbext.isa.riscv64.decoder import decode_unit, length
from gdbext.isa.riscv64.text import from_text

__all__ = ["RiscV64"]

# The low two bits of an instruction give its length, so code can be cut up without being decoded.
_INSTRUCTION = re.compile(b"[%s].{0,3}|.." % re.escape(bytes(range(3, 256, 4))), re.DOTALL)
# Loads, stores, branches, jumps and lui: their opcode and funct3 settle what they need, whatever the operands.
_PLAIN_OPCODES = frozenset({0x03, 0x23, 0x37, 0x63, 0x67, 0x6F})
_OPCODE_BITS = 0x7F
_FUNCT3_BITS = 0x70


class RiscV64(CapstoneArchitecture):
    def __init__(self, name: str) -> None:
        self.name = name

    def length(self, data: bytes) -> int:
        return length(data)

    def decode_unit(self, unit: bytes, address: int | None) -> Instruction:
        return decode_unit(unit, address)

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        return with_addresses(super().sweep(data, address))

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        return from_text(text, address)

    def count_units(self, data: bytes) -> Counter[bytes]:
        units: Counter[bytes] = Counter()
        for unit, count in Counter(_INSTRUCTION.findall(data)).items():
            if len(unit) == length(unit):
                units[_without_plain_operands(unit)] += count
        return units

    def demand(self, unit: bytes) -> Demand | None:
        """T-Head's instructions count, though they are guesses: code that has them needs some vendor's CPU."""
        found = decode_unit(unit, 0)
        return demand_of(found) if found.decoded or (found.text and found.needs) else None

    def register_bits(self, register: str) -> int | None:
        """Always None: each CPU chooses the length of its vector registers."""
        return None


def _without_plain_operands(unit: bytes) -> bytes:
    opcode = unit[0] & _OPCODE_BITS
    return bytes((opcode, unit[1] & _FUNCT3_BITS, 0, 0)) if opcode in _PLAIN_OPCODES else unit
