"""The address that a faulting instruction touched. A warp runs on after a fault, so its registers may have changed."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gdbext.cuda.sass import Sass, parse
from gdbext.isa.instruction import Flow, Instruction

__all__ = ["MemoryAccess", "access_at"]

# Their addresses are generic or global. Those of shared and local memory are offsets.
_OPCODES = {"LD", "LDG", "ST", "STG", "ATOM", "ATOMG", "RED", "REDG"}
_ADDRESS = re.compile(r"(?:desc\[UR\d+\])?\[([^\]]+)\]")
_TERM = re.compile(r"(?P<bank>U?R)(?P<number>\d+)(?P<size>\.64|\.U32)?|(?P<offset>-?0x[0-9a-f]+)|U?RZ(\.64|\.U32)?")
_LEAVES = (Flow.CALL, Flow.RETURN)
_NARROW_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2}


class MemoryAccess(NamedTuple):
    words: tuple[tuple[str, int], ...]
    """The registers of the address, each with its shift."""
    offset: int
    size: int
    guard: str | None

    @property
    def registers(self) -> set[str]:
        return {name for name, _ in self.words} | ({self.guard.lstrip("!")} if self.guard else set())

    def address(self, values: Mapping[str, int]) -> int | None:
        """None for a thread that skipped the instruction, or whose registers are not known."""
        if not self.registers <= values.keys():
            return None
        if self.guard and bool(values[self.guard.lstrip("!")]) == self.guard.startswith("!"):
            return None
        return (sum(values[name] << shift for name, shift in self.words) + self.offset) % (1 << 64)


def access_at(instructions: Sequence[Instruction], error_pc: int, pc: int) -> MemoryAccess | None:
    """None unless the registers of a thread that is now at `pc` still hold the address."""
    index = {instruction.address: number for number, instruction in enumerate(instructions)}
    if error_pc not in index or pc not in index:
        return None
    sass = parse(instructions[index[error_pc]].text)
    access = sass and _access(sass)
    between = _may_have_run(instructions, index, index[error_pc], index[pc])
    if not access or between is None or any(access.registers.intersection(i.writes) for i in between):
        return None
    return access


def _access(sass: Sass) -> MemoryAccess | None:
    found = next(filter(None, map(_ADDRESS.fullmatch, sass.operands)), None)
    if found is None or sass.opcode not in _OPCODES or "E" not in sass.modifiers:
        return None
    words: list[tuple[str, int]] = []
    offset = 0
    for term in map(_TERM.fullmatch, found[1].split("+")):
        if term is None:
            return None
        if term["bank"]:
            halves = range(1 if term["size"] == ".U32" else 2)
            words += [(f"{term['bank']}{int(term['number']) + half}", 32 * half) for half in halves]
        offset += int(term["offset"] or "0", 16)
    size = next((_NARROW_BYTES[name] for name in sass.modifiers if name in _NARROW_BYTES), 4 * sass.access_words)
    return MemoryAccess(tuple(words), offset, size, sass.guard)


def _may_have_run(
    instructions: Sequence[Instruction], index: Mapping[int | None, int], first: int, last: int
) -> list[Instruction] | None:
    """Those on any path from `first` to `last`. None if there is no path, or one that cannot be followed."""
    comes_from: dict[int, list[int]] = {}
    waiting = [first]
    while waiting:
        number = waiting.pop()
        instruction = instructions[number]
        jumps = instruction.flow in (Flow.JUMP, Flow.BRANCH)
        if instruction.mnemonic is None or (jumps and instruction.target not in index):
            return None
        following = [index[instruction.target]] if jumps else []
        ends = instruction.flow in (Flow.JUMP, Flow.STOP, Flow.RETURN) and not (instruction.text or "").startswith("@")
        if not ends and number + 1 < len(instructions):
            following.append(number + 1)
        if instruction.flow is Flow.RETURN:  # it may have been called again
            following.append(0)
        for successor in following:
            if successor not in comes_from and successor != first:
                waiting.append(successor)
            comes_from.setdefault(successor, []).append(number)
    ran: set[int] = set()
    waiting = [last]
    while waiting:
        earlier = set(comes_from.get(waiting.pop(), ())) - ran
        ran |= earlier
        waiting += earlier
    if (first not in ran and first != last) or any(instructions[number].flow in _LEAVES for number in ran):
        return None
    return [instructions[number] for number in ran]
