"""RV64 behind the interface that every architecture has."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from gdbext.isa.instruction import Demand, Instruction, Kind, Syntax
from gdbext.isa.riscv64.addresses import with_addresses
from gdbext.isa.riscv64.decoder import LONGEST, PARCEL, decode
from gdbext.isa.riscv64.text import from_text

__all__ = ["RiscV64"]

# The low two bits of an instruction give its length, so code can be cut up without being decoded.
_INSTRUCTION = re.compile(b"[%s]...|.." % re.escape(bytes(range(3, 256, 4))), re.DOTALL)
# Loads, stores, branches, jumps and lui: their opcode and funct3 settle what they need, whatever the operands.
_PLAIN_OPCODES = frozenset({0x03, 0x23, 0x37, 0x63, 0x67, 0x6F})
_OPCODE_BITS = 0x7F
_FUNCT3_BITS = 0x70


class RiscV64:
    longest_instruction = LONGEST

    def __init__(self, name: str) -> None:
        self.name = name

    def decode(self, data: bytes, address: int | None = None, syntax: Syntax = "att") -> Instruction:
        return decode(data, address)

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        return with_addresses(_tiles(data, address))

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        return from_text(text, address)

    def census(self, data: bytes) -> Counter[Demand]:
        demands: Counter[Demand] = Counter()
        for code, count in Counter(_INSTRUCTION.findall(data)).items():
            if len(code) == LONGEST and (opcode := code[0] & _OPCODE_BITS) in _PLAIN_OPCODES:
                code = bytes((opcode, code[1] & _FUNCT3_BITS, 0, 0))
            if (demand := _demand(code)) is not None:
                demands[demand] += count
        return demands

    def register_bits(self, register: str) -> int | None:
        """Always None: each CPU chooses the length of its vector registers."""
        return None


def _tiles(data: bytes, address: int) -> Iterator[Instruction]:
    offset = 0
    while offset < len(data):
        found = decode(data[offset : offset + LONGEST], address + offset)
        if found.kind is Kind.INVALID and found.text is None:
            found = replace(found, data=found.data[:PARCEL])
        yield found
        offset += len(found.data)


@lru_cache(maxsize=1 << 16)
def _demand(code: bytes) -> Demand | None:
    found = decode(code, 0)
    known = found.decoded or (found.text and found.needs)
    return Demand(found.needs, found.alternatives, not found.runs_as) if known else None
