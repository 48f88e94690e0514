"""The addresses that a run of instructions names, found by working it out from first to last, whatever its jumps."""

from collections.abc import Iterable
from enum import Enum

from gdbext.isa.ir import Meaning, Set
from gdbext.isa.machine import AbstractMachine
from gdbext.isa.values import UNKNOWN, Value

__all__ = ["Use", "references_in"]


class Use(Enum):
    """What an instruction does with an address."""

    READ = "read"
    WRITE = "write"
    """A store, or a read-modify-write."""
    TAKE = "take"
    """It is formed in a register, or is the base of an indexed access."""
    OFFSET = "offset"
    """An immediate, or added to a register: an address only in code that is not position-independent."""
    __hash__ = object.__hash__  # several times as fast as that of an `Enum`


def references_in(
    meanings: Iterable[tuple[int, Meaning]], data: bytes, address: int, word_size: int
) -> list[tuple[int, Use]]:
    machine = _Noting(word_size, data, address)
    for machine.pc, meaning in meanings:
        for statement in meaning.statements:
            statement.run(machine)
            if isinstance(statement, Set) and not (value := machine[statement.name]).unknown:
                # On 32-bit Arm the lowest bit marks Thumb code.
                machine.found += ((number, Use.TAKE) for number in {value.ones, value.ones & ~1})
        if meaning.target:
            meaning.target.value(machine)
    return machine.found


class _Noting(AbstractMachine):
    def __init__(self, word_size: int, data: bytes, address: int) -> None:
        super().__init__(word_size)
        self._data, self._start = data, address
        self.found: list[tuple[int, Use]] = []

    def _note(self, pointer: Value, offset: int, use: Use) -> int | None:
        """With an unknown pointer, the offset may be from the GOT."""
        at = self.place(pointer, offset)
        self.found.append((offset if at is None else at, use))
        self.found += ((origin, Use.TAKE) for origin in pointer.origins if isinstance(origin, int))
        return at

    def select(self, condition: Value, if_so: Value, if_not: Value) -> Value:
        """32-bit Arm forms an address in several instructions that all have one condition."""
        return super().select(condition, if_so, if_not) if if_so.unknown or self.word_size == 8 else if_so

    def load(self, pointer: Value, offset: int, size: int) -> Value:
        at = self._note(pointer, offset, Use.READ)
        if at is None or not 0 <= at - self._start < len(self._data):
            return UNKNOWN
        return Value(int.from_bytes(self._data[at - self._start :][:size], "little"))  # from a literal pool

    def store(self, pointer: Value, offset: int, size: int, value: Value) -> None:
        self._note(pointer, offset, Use.WRITE)
        self.found += [(value.ones, Use.TAKE)] * (not value.unknown)
