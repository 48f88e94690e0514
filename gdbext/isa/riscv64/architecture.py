"""RV64 behind the interface that every architecture has."""

import re
from collections import Counter
from collections.abc import Iterator

from gdbext.isa.capstone_base import CapstoneArchitecture, demand_of
from gdbext.isa.instruction import Demand, Instruction, Syntax
from gdbext.isa.riscv64.addresses import with_addresses
from gdbext.isa.riscv64.decoder import decode_unit, length
from gdbext.isa.riscv64.text import from_text

__all__ = ["RiscV64", "split_units", "without_plain_operands"]

# The low two bits of an instruction give its length, so code can be cut up without being decoded.
_INSTRUCTION = re.compile(b"[%s].{0,3}|.." % re.escape(bytes(range(3, 256, 4))), re.DOTALL)
# Loads, stores, branches, jumps and lui: their opcode and funct3 settle what they need, whatever the operands.
_PLAIN_OPCODES = frozenset({0x03, 0x23, 0x37, 0x63, 0x67, 0x6F})
# Likewise addi, addiw, andi, and the loads and stores of float and double.
_PLAIN_FORMS = frozenset({(0x13, 0), (0x1B, 0), (0x13, 7), (0x07, 2), (0x07, 3), (0x27, 2), (0x27, 3)})
_ARITHMETIC = frozenset({0x13, 0x1B, 0x33, 0x3B})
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
        for unit, count in Counter(split_units(data)).items():
            if len(unit) == length(unit):
                units[without_plain_operands(unit)] += count
        return units

    def demand(self, unit: bytes) -> Demand | None:
        """T-Head's instructions count, though they are guesses: code that has them needs some vendor's CPU."""
        found = decode_unit(unit, 0)
        return demand_of(found) if found.decoded or (found.text and found.needs) else None

    def register_bits(self, register: str) -> int | None:
        """Always None: each CPU chooses the length of its vector registers."""
        return None


def split_units(data: bytes) -> list[bytes]:
    """The last may be cut short."""
    return _INSTRUCTION.findall(data)


def without_plain_operands(unit: bytes) -> bytes:
    opcode = unit[0] & _OPCODE_BITS
    funct3 = unit[1] & _FUNCT3_BITS if opcode & 3 == 3 else 0
    plain = opcode in _PLAIN_OPCODES or (opcode, funct3 >> 4) in _PLAIN_FORMS
    if opcode in _ARITHMETIC and not plain:  # with x1 as its destination and first source
        return (
            bytes((opcode | 0x80, funct3 | 0x80, unit[2] & 0xF0, unit[3])) if unit[0] & 0x80 or unit[1] & 0xF else unit
        )
    return bytes((opcode, funct3, 0, 0)) if plain else unit
