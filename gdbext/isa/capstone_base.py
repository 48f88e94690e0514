"""What the architectures that decode through capstone have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

from gdbext.isa.instruction import Demand, Instruction, Kind, Syntax

__all__ = ["CapstoneArchitecture", "demand_of", "undecoded"]


def undecoded(address: int | None, data: bytes, kind: Kind, remark: str | None = None) -> Instruction:
    return Instruction(address, data, None, kind=kind, remark=remark)


def demand_of(found: Instruction) -> Demand:
    return Demand(found.needs, found.alternatives, faults=not found.runs_as)


class CapstoneArchitecture(ABC):
    """An `Architecture` whose first bytes give an instruction's length, valid or not."""

    name: str
    longest_instruction: int = 4

    @abstractmethod
    def length(self, data: bytes) -> int:
        """Of the instruction that starts `data`, which may be cut short or empty."""

    @abstractmethod
    def decode_unit(self, unit: bytes, address: int | None) -> Instruction:
        """The instruction whose bytes are exactly `unit`."""

    def decode(self, data: bytes, address: int | None = None, syntax: Syntax = "att") -> Instruction:
        data = bytes(data[: self.longest_instruction])
        length = self.length(data)
        if len(data) < length:
            return undecoded(address, data, Kind.TRUNCATED)
        return self.decode_unit(data[:length], address)

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        offset = 0
        while offset < len(data):
            found = self.decode(data[offset : offset + self.longest_instruction], address + offset)
            yield found
            offset += len(found.data)

    def count_units(self, data: bytes) -> Counter[bytes]:
        """How often each whole encoding occurs. Override it to split faster."""
        units: Counter[bytes] = Counter()
        offset = 0
        while offset < len(data):
            end = offset + self.length(data[offset : offset + self.longest_instruction])
            if end <= len(data):
                units[bytes(data[offset:end])] += 1
            offset = end
        return units

    def demand(self, unit: bytes) -> Demand | None:
        """None if the bytes are no known instruction. Override it to do without capstone's detail."""
        found = self.decode_unit(unit, None)
        return demand_of(found) if found.decoded else None

    def census(self, data: bytes) -> Counter[Demand]:
        demands: Counter[Demand] = Counter()
        for unit, count in self.count_units(data).items():
            if (demand := self.demand(unit)) is not None:
                demands[demand] += count
        return demands
