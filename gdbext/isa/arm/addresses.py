"""Addresses that code forms from the program counter: literal pools, position-independent references, PLT slots."""

import re
from dataclasses import replace

from gdbext.isa.arm.form import ArmForm
from gdbext.isa.instruction import Flow, Instruction

__all__ = ["MASK", "Tracker", "literal", "program_counter"]

MASK = 0xFFFFFFFF
MEMORY = re.compile(r"\[(\w+)(?:, #(-?\w+))?\]!?$")
LITERAL_LOADS = ("ldr", "ldrd", "vldr")


def program_counter(address: int, thumb: bool) -> int:
    return address + (4 if thumb else 8)


def literal(form: ArmForm) -> tuple[int, int] | None:
    """The offset from the word-aligned program counter, and the size, of the constant that is loaded."""
    found = MEMORY.search(form.operands) if form.name in LITERAL_LOADS else None
    if not found or found[1] != "pc":
        return None
    return int(found[2] or "0", 0), 8 if form.name == "ldrd" or form.operands.startswith("d") else 4


class Tracker:
    """The known values of core registers along straight-line code."""

    def __init__(self, data: bytes, start: int, thumb: bool) -> None:
        self.data = data
        self.start = start
        self.thumb = thumb
        self.values: dict[str, int] = {}

    def follow(self, found: Instruction, form: ArmForm | None, address: int) -> Instruction:
        """`found`, with its `slot` or `reference` if it has one."""
        if form is None:
            self.values.clear()
            return found
        self.values["pc"] = program_counter(address, self.thumb)
        destination, *sources = form.operands.split(", ")
        if found.flow is not Flow.NEXT:
            slot = self.memory_address(form) if form.name == "ldr" else None
            if found.flow is not Flow.BRANCH:
                self.values.clear()
            return found if slot is None else replace(found, slot=slot)
        value = self.result(form, destination, sources)
        self.forget(form, destination)
        if value is None:
            return found
        self.values[destination] = value & MASK
        return found if form.name == "movw" else replace(found, reference=value & MASK)

    def forget(self, form: ArmForm, destination: str) -> None:
        """Every register that the instruction may change."""
        if form.name in ("ldr", "str") and MEMORY.search(form.operands) and "!" not in form.operands:
            changed = [destination] if form.name == "ldr" else []
        elif form.name in ("add", "sub", "mov"):
            changed = [destination]
        else:
            changed = re.findall(r"\w+", form.operands)
        for register in changed:
            self.values.pop(register, None)

    def result(self, form: ArmForm, destination: str, sources: list[str]) -> int | None:
        if form.name == "ldr" and literal(form):
            return self.word_at(self.memory_address(form))
        if form.name == "movw":
            return self.value(sources[0])
        if form.name == "movt":
            low, high = self.value(destination), self.value(sources[0])
            return None if low is None or high is None else high << 16 | low & 0xFFFF
        if form.name == "adr":
            return self.total("add", ["pc", *sources])
        if form.name in ("add", "addw", "sub", "subw"):
            return self.total(form.name, sources if len(sources) > 1 else [destination, *sources])
        return None

    def total(self, name: str, operands: list[str]) -> int | None:
        terms = [self.value(operand) for operand in operands]
        known = [term for term in terms if term is not None]
        if len(known) < len(terms):
            return None
        left, right, *rotation = known
        if rotation:
            right = (right << 32 | right) >> rotation[0] & MASK
        if operands[0] == "pc" and operands[1].startswith("#"):
            left &= ~3
        return left + right if name.startswith("add") else left - right

    def value(self, operand: str) -> int | None:
        return int(operand[1:], 0) if operand.startswith("#") else self.values.get(operand)

    def memory_address(self, form: ArmForm) -> int | None:
        found = MEMORY.search(form.operands)
        if not found or found[1] not in self.values:
            return None
        base = self.values[found[1]] & (~3 if found[1] == "pc" else MASK)
        return base + int(found[2] or "0", 0) & MASK

    def word_at(self, address: int | None) -> int | None:
        if address is None or not 0 <= (offset := address - self.start) <= len(self.data) - 4:
            return None
        return int.from_bytes(self.data[offset : offset + 4], "little")
