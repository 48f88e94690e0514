"""What following the values through one function found."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gdbext.isa.tracing import Step
from gdbext.scan.analysis.origins import ANY_ARGUMENT, FIRST_MARK
from gdbext.usage.blocks import Blocks

__all__ = ["STACK", "CallSummary", "Site", "Store", "Trace", "Value"]

STACK = 1 << 60
"""The stack pointer on entry."""
_MOST_MARKS = 400

Value = tuple[int, int | None]
"""Its origins, and its number if that is known."""


class Site(NamedTuple):
    """Where a function calls, jumps to or takes an address."""

    step: Step
    block: int
    address: int
    arguments: tuple[Value, ...] | None
    """None unless control goes there."""
    loads: bool = False
    """It only reads what is at the address."""


class Store(NamedTuple):
    address: int | None
    pointer: int
    """The origins of the pointer, where the address is not known."""
    offset: int
    size: int
    origins: int


class CallSummary(NamedTuple):
    """What a call leaves behind, in the callee's terms."""

    results: dict[str, int]
    stores: Collection[Store] = ()
    may_answer: bool = True
    """False for what only opens, reads or allocates."""
    local: bool = False
    """The compiler may have known which registers it leaves alone (gcc's -fipa-ra)."""


@dataclass
class Trace:
    steps: Sequence[Step]
    blocks: Blocks
    sites: list[Site] = field(default_factory=list)
    branches: dict[int, int] = field(default_factory=dict)
    """The origins of the condition at the end of a block."""
    marks: dict[int, int] = field(default_factory=dict)
    """The bit of each address that it takes."""
    choices: set[int] = field(default_factory=set)
    """Origins that meet in a conditional move or an index: the marks of addresses, and what picks among them."""
    replaced: set[tuple[int, int]] = field(default_factory=set)
    """A block, and the marks of an address that it overwrites with another."""
    uses: set[tuple[int, int]] = field(default_factory=set)
    """A block, and the marks of what it calls, passes, stores or returns."""
    placed: list[tuple[int, int, int | None]] = field(default_factory=list)
    """A block, an address that it stores as it is, and where to if that is known."""
    indirect: list[tuple[Value, ...]] = field(default_factory=list)
    """The arguments of the calls whose target is not known."""
    stores: set[Store] = field(default_factory=set)
    """Not those into its own frame."""
    results: dict[str, int] = field(default_factory=dict)

    def mark(self, address: int) -> int:
        if address not in self.marks and len(self.marks) < _MOST_MARKS:
            self.marks[address] = FIRST_MARK << len(self.marks)
        return self.marks.get(address, 0)

    def decided_by(self, origins: int) -> set[int]:
        """The blocks that run, or not, by a condition of one of these origins."""
        found: set[int] = set()
        for block, held in self.branches.items():
            if held & origins and block not in found:
                found |= self.blocks.decided_by(block)
        return found

    @property
    def outcome(self) -> CallSummary:
        """Without the stores that are the same whoever calls."""
        stores = (s for s in self.stores if (s.pointer | s.origins) & ANY_ARGUMENT or (s.address or 0) >= STACK)
        return CallSummary(self.results, frozenset(stores))
