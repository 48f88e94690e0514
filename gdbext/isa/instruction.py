"""One decoded instruction, and the interface behind which each architecture decodes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal, NamedTuple, Protocol

from gdbext.records import Record

__all__ = ["Address", "Architecture", "Demand", "Flow", "Instruction", "Kind", "Syntax"]

Syntax = Literal["att", "intel"]
Address = Annotated[int, "hex"]
"""An address or an offset in a result. JSON has it as a hex string, since many readers round large numbers."""


class Kind(Enum):
    ORDINARY = "ordinary"
    TRAP = "trap"
    """Defined to raise SIGILL: `ud2`, `ud1`, `udf`."""
    PRIVILEGED = "privileged"
    """Raises SIGILL, not SIGSEGV, outside the kernel or a hypervisor: `vmxon`, `clac`, `monitor`, `rsm`."""
    GUESSED = "guessed"
    """No decoder knows the bytes, but they have the shape of a newer extension, which `needs` names."""
    INVALID = "invalid"
    """No decoder knows the bytes, and no newer extension is known to have their shape."""
    TRUNCATED = "truncated"
    """The bytes end before the instruction does."""


class Flow(Enum):
    """Where control goes afterwards."""

    NEXT = "next"
    CALL = "call"
    JUMP = "jump"
    BRANCH = "branch"
    RETURN = "return"
    SYSCALL = "syscall"
    STOP = "stop"


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Instruction(Record):
    """What some bytes or a line of assembly decode to, and what that needs of a CPU."""

    address: Address | None
    data: bytes
    """The instruction's own bytes. Where its length is not known, those that were offered, up to the longest."""
    text: str | None
    mnemonic: str | None = None
    """The vendor's name, in lower case and without prefixes, whatever the syntax of `text`."""
    kind: Kind = Kind.ORDINARY
    needs: frozenset[str] = frozenset()
    """Linux's names of the flags that the vendor's manual lists for this encoding, without the baseline."""
    alternatives: tuple[frozenset[str], ...] = ()
    """Other sets of flags that would do as well."""
    exact: bool = True
    """Whether `needs` comes from a complete table of encodings, not from rules of thumb."""
    runs_as: str | None = None
    """What a CPU without the extension runs in its place, where it does not fault: `nop`, `bsr`."""
    remark: str | None = None
    """A clause that a reader should know: why the encoding is invalid, or what a guess rests on."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """Vector, mask and tile registers, implicit ones too, each named at the width that the instruction uses."""
    flow: Flow = Flow.NEXT
    target: Address | None = None
    """The destination of a direct call or jump."""
    slot: Address | None = None
    """The address from which an indirect call or jump loads its destination, where the instruction fixes it."""
    reference: Address | None = None
    """An address that the instruction takes as a value, or a constant that may be one."""

    @property
    def end(self) -> int:
        """The address of the next instruction."""
        return (self.address or 0) + len(self.data)

    @property
    def decoded(self) -> bool:
        return self.kind not in (Kind.GUESSED, Kind.INVALID, Kind.TRUNCATED)


class Demand(NamedTuple):
    """What a kind of instruction asks of the CPU."""

    needs: frozenset[str] = frozenset()
    alternatives: tuple[frozenset[str], ...] = ()
    faults: bool = True
    """Whether it faults without them."""
    superseded_by: str | None = None
    """A compiler that may use this extension never writes the instruction."""


class Architecture(Protocol):
    name: str
    """As `--arch` and the reports spell it."""
    longest_instruction: int

    def decode(self, data: bytes, address: int | None = None, syntax: Syntax = "att") -> Instruction:
        """The instruction at the start of `data`. Never raises, whatever the bytes."""

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        """Each instruction of `data` in turn. Their bytes tile it: an invalid one takes the smallest step."""

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        """From a disassembler's text alone, so without `data`. None if it is not this architecture's."""

    def census(self, data: bytes) -> Counter[Demand]:
        """How many instructions make each demand. Much faster than `sweep`, and it may pass over the newest ones."""

    def register_bits(self, register: str) -> int | None:
        """The width of a data register in `reads` or `writes`; None for a mask or tile register."""
