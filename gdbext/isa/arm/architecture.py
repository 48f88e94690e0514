"""Decodes one instruction, or walks code with its IT blocks and literal pools."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gdbext.isa.arm.addresses import Tracker, literal, program_counter
from gdbext.isa.arm.classify import ArmEncoding, classify
from gdbext.isa.arm.disassembler import disassemble, it_conditions, thumb_length
from gdbext.isa.arm.form import ArmForm, parse
from gdbext.isa.arm.registers import BITS
from gdbext.isa.arm.text import from_text
from gdbext.isa.capstone_base import CapstoneArchitecture, undecoded
from gdbext.isa.instruction import Demand, Instruction, Kind, Syntax

__all__ = ["Arm"]

POOL = "it is a constant that an earlier instruction loads"
M_PROFILE = "only M-profile microcontrollers have such an instruction"
M_PROFILE_HINTS = ("bti", "pac", "pacbti", "aut")


class ArmInstruction(NamedTuple):
    instruction: Instruction
    form: ArmForm | None = None
    literal: tuple[int, int] | None = None


class Arm(CapstoneArchitecture):
    def __init__(self, name: str) -> None:
        self.name = name
        self.thumb = name == "thumb"

    def length(self, data: bytes) -> int:
        return thumb_length(data) if self.thumb else 4

    def decode_unit(self, unit: bytes, address: int | None) -> Instruction:
        found = _decode(unit, self.thumb).instruction
        return replace(found, target=None) if address is None else self.place(found, address)

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        tracker = Tracker(data, address, self.thumb)
        for at, condition, (found, form, _) in self.walk(bytes(data), address):
            yield tracker.follow(self.place(found, at, condition), form, at)

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        return from_text(text, address, self.thumb)

    def census(self, data: bytes) -> Counter[Demand]:
        found = (decoded.instruction for _, _, decoded in self.walk(bytes(data), 0) if decoded.form)
        counts = Counter((i.needs, i.alternatives, not i.runs_as) for i in found)
        return Counter({Demand(*demand): count for demand, count in counts.items()})

    def register_bits(self, register: str) -> int | None:
        return BITS.get(register)

    def place(self, found: Instruction, address: int, condition: str = "") -> Instruction:
        if found.target is not None or (condition and found.decoded):
            return _decode_at(found.data, self.thumb, address, condition).instruction
        return replace(found, address=address)

    def walk(self, data: bytes, start: int) -> Iterator[tuple[int, str, ArmInstruction]]:
        """Each address, the condition that an IT block gives it, and what is there.

        Compilers put constants between functions and inside them, and those would pass for any extension's code.
        """
        thumb, offset, step = self.thumb, 0, 2 if self.thumb else 4
        pool: set[int] = set()
        block: list[str] = []
        while offset < len(data):
            size = thumb_length(data, offset) if thumb else 4
            if offset in pool or offset + size - step in pool:
                decoded = _undecoded(data[offset : offset + step], Kind.INVALID, POOL)
            else:
                decoded = _decode(data[offset : offset + size], thumb)
            found = decoded.instruction
            if found.kind is Kind.INVALID and len(found.data) > step:
                decoded = _undecoded(found.data[:step], found.kind, found.remark)
            if decoded.literal:
                distance, length = decoded.literal
                first = (program_counter(start + offset, thumb) & ~3) + distance - start
                pool.update(range(first, first + length, step))
            yield start + offset, block.pop(0) if block else "", decoded
            if found.mnemonic == "it":
                block = it_conditions(found.data)
            offset += len(decoded.instruction.data)


def _undecoded(data: bytes, kind: Kind, remark: str | None = None, address: int | None = None) -> ArmInstruction:
    return ArmInstruction(undecoded(address, data, kind, remark))


@lru_cache(maxsize=1 << 16)
def _decode(data: bytes, thumb: bool) -> ArmInstruction:
    return _decode_at(data, thumb, None)


def _decode_at(data: bytes, thumb: bool, address: int | None, condition: str = "") -> ArmInstruction:
    if len(data) < (thumb_length(data) if thumb else 4):
        return _undecoded(data, Kind.TRUNCATED, address=address)
    text = disassemble(data, address or 0, thumb)
    if text is None:
        return _undecoded(data, Kind.INVALID, address=address)
    form = parse("nop.w" if text.split()[0] in M_PROFILE_HINTS else text)
    if form is None:
        return _undecoded(data, Kind.INVALID, M_PROFILE if thumb else None, address)
    encoding: ArmEncoding = "arm" if not thumb else "narrow" if len(data) == 2 else "wide"
    if condition and not form.condition and form.name != "it":
        # Inside an IT block, the 16-bit encodings leave the flags alone.
        form = replace(form, condition=condition, sets_flags=form.sets_flags and encoding == "wide")
        text = f"{form.name}{'s' * form.sets_flags}{condition}{form.width}{form.types} {text.partition(' ')[2]}".strip()
    found = classify(form, encoding, text, data, address)
    if found.kind is Kind.INVALID:
        return _undecoded(data, found.kind, found.remark, address)
    return ArmInstruction(found, form, literal(form))
