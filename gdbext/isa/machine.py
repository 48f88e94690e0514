"""Registers and memory with partly known values, and what an architecture must say to work code out on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from gdbext.isa.bits import ANYTHING, Bits, bit_for
from gdbext.isa.tracing import FLAGS, Step

__all__ = ["BELOW", "LESS", "SIGN", "ZERO", "Answers", "MachineState", "Semantics", "chosen"]

# The flags, as the bits of one value. Every condition is that one of some is set, or that none is.
ZERO, BELOW, SIGN, LESS = 1, 2, 4, 8
_LARGEST_OBJECT = 256

Key = TypeVar("Key")


class Answers(Protocol):
    """What one CPU says when it is asked."""

    def cpuid(self, leaf: int, subleaf: int | None) -> Sequence[Bits]: ...

    def xcr0(self) -> Bits: ...


@dataclass
class MachineState:
    answers: Answers
    word_size: int
    unwritten: Callable[[int], Bits]
    """What the word at an address holds until this machine writes to it."""
    registers: dict[str, Bits] = field(default_factory=dict)
    words: dict[int, Bits] = field(default_factory=dict)
    fields: dict[int, Bits] = field(default_factory=dict)
    """By offset, the last known word stored through any pointer that is not known. Loads do not see these."""

    def __getitem__(self, register: str) -> Bits:
        return self.registers.get(register, ANYTHING)

    def __setitem__(self, register: str, value: Bits) -> None:
        self.registers[register] = value

    def word(self, address: int) -> Bits:
        return self.words.get(address) or self.unwritten(address)

    def load(self, place: Bits, size: int) -> Bits:
        if (address := place.low(8 * self.word_size).number) is None:
            return ANYTHING.low(8 * size)
        found, first = Bits(0), address - address % self.word_size
        for at in range(first, address + size, self.word_size):
            found = found.with_field(8 * (at - first), 8 * self.word_size, self.word(at))
        return (found >> 8 * (address - first)).low(8 * size)

    def store(self, place: Bits, size: int, value: Bits, offset: int | None = None) -> None:
        """`offset` is from the pointer, in case that is not known."""
        step = self.word_size
        if (address := place.low(8 * step).number) is None:
            for at in range(0, size - step + 1, step) if offset is not None else ():
                if not (word := (value >> 8 * at).low(8 * step)).unknown:
                    self.fields[(offset or 0) + at] = word
            return
        for at in range(address - address % step, address + size, step):
            low, high = max(at, address), min(at + step, address + size)
            old = Bits(0) if high - low == step else self.word(at)
            self.words[at] = old.with_field(8 * (low - at), 8 * (high - low), value >> 8 * (low - address))

    def forget_object(self, place: Bits) -> None:
        self.store(place, _LARGEST_OBJECT, ANYTHING)

    def holds(self, condition: int) -> bool | None:
        """`condition` is some of the flags, or their complement for none of them."""
        truth = (self[FLAGS] & Bits(max(condition, ~condition))).truth
        return None if truth is None else truth == (condition > 0)

    def compare(self, first: Bits, second: Bits, width: int) -> None:
        difference = first.low(width) - second.low(width)
        less = first.signed(width) - second.signed(width) >> width
        self.set_flags((first ^ second).low(width), difference >> width, difference >> width - 1, less)

    def set_flags(self, nonzero: Bits, below: Bits, sign: Bits, less: Bits) -> None:
        """Of the last three, only the lowest bit counts."""
        self[FLAGS] = (~bit_for(nonzero.truth)).low(1) | below.low(1) << 1 | sign.low(1) << 2 | less.low(1) << 3

    def copy(self) -> "MachineState":
        contents = dict(self.registers), dict(self.words), dict(self.fields)
        return MachineState(self.answers, self.word_size, self.unwritten, *contents)

    def merge(self, other: "MachineState", widen: bool = False) -> bool:
        """Keeps what holds of both, and says whether that is less. With `widen`, nothing of a value that differs."""
        return any(
            [
                _merge(self.registers, other.registers, lambda _: ANYTHING, widen),
                _merge(self.words, other.words, self.unwritten, widen),
                _merge(self.fields, other.fields, lambda _: ANYTHING, widen),
            ]
        )


def _merge(ours: dict[Key, Bits], theirs: dict[Key, Bits], default: Callable[[Key], Bits], widen: bool) -> bool:
    changed = False
    for key in [key for key in ours.keys() | theirs.keys() if ours.get(key) is not theirs.get(key)]:
        old = ours.get(key) or default(key)
        if (new := old.either(theirs.get(key) or default(key))) != old:
            ours[key], changed = ANYTHING if widen else new, True
    return changed


def chosen(truth: bool | None, if_so: Bits, if_not: Bits) -> Bits:
    return if_so.either(if_not) if truth is None else if_so if truth else if_not


class Semantics(Protocol):
    """Covers the integer instructions that tests of the CPU are made of. The others leave their results unknown."""

    def perform(self, step: Step, machine: MachineState, linked: int | None) -> None:
        """An instruction that goes on to the next. In an object file, `linked` is the address that it refers to."""

    def is_taken(self, step: Step, machine: MachineState) -> bool | None:
        """A conditional branch."""

    def target(self, step: Step, machine: MachineState, linked: int | None) -> int | None:
        """An indirect jump or call."""
