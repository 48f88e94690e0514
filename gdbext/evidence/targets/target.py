"""The `Target` interface, common to a stopped process and a core, and the types that it returns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from gdbext.elf.core import Mapping as FileMapping
from gdbext.elf.machines import Machine
from gdbext.isa.instruction import Address
from gdbext.records import Record

__all__ = [
    "AT_BASE",
    "AT_ENTRY",
    "AT_EXECFN",
    "AT_PHDR",
    "AT_PLATFORM",
    "SIGNALS",
    "Debugger",
    "Frame",
    "Origin",
    "Region",
    "Signal",
    "Target",
    "Thread",
    "read_string",
    "read_words",
]

AT_PHDR, AT_BASE, AT_ENTRY, AT_PLATFORM, AT_EXECFN = 3, 7, 9, 15, 31
_PATH_MAX = 4096
_SIGNAL_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT "
    "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
SIGNALS = {f"SIG{name}": number for number, name in enumerate(_SIGNAL_NAMES.split(), 1)} | {
    "SIGRTMIN": 34,
    "SIGRTMAX": 64,
}
"""Linux's numbers. Python's `signal` has the host's, and on macOS those from SIGBUS on may differ."""


class Origin(Enum):
    CORE = "core"
    PROCESS = "process"
    """Live, on this machine."""
    REMOTE = "remote"
    """Live, behind gdbserver or an emulator's stub."""
    FILE = "file"
    """A program that is not running."""
    TEXT = "text"


@dataclass(frozen=True, repr=False, eq=False)
class Signal(Record):
    """A signal, and how it was raised."""

    number: int
    code: int | None = None
    """`si_code`: above zero from the kernel, else from `kill` or the like. None where no siginfo was kept."""
    address: Address | None = None
    sender: int | None = None

    @classmethod
    def from_siginfo(cls, number: int, code: int, address: int, sender: int) -> "Signal":
        return cls(number, code, address=address) if code > 0 else cls(number, code, sender=sender)

    @property
    def name(self) -> str:
        return next((name for name, number in SIGNALS.items() if number == self.number), f"signal {self.number}")


class Thread(NamedTuple):
    id: int
    pc: int | None
    sp: int | None
    registers: Mapping[str, int] = {}
    signal: Signal | None = None
    blocked: int | None = None
    """The mask of blocked signals."""


class Frame(NamedTuple):
    pc: Address
    name: str | None = None
    signal: bool = False
    """Whether this is a signal frame, which the kernel pushed to run a handler."""
    file: str | None = None


class Region(NamedTuple):
    start: int
    end: int
    executable: bool


class Debugger:
    """The queries that need gdb. This base class is used when there is no gdb, and answers None to each."""

    executable: str | None = None

    def frames(self, thread: Thread) -> list[Frame] | None:
        return None

    def source_line(self, address: int) -> tuple[str, int] | None:
        return None

    def symbol(self, address: int) -> tuple[str, int] | None:
        """Name and start of the nearest earlier symbol, which need not contain `address`."""
        return None

    def file_for(self, address: int) -> str | None:
        return None

    def demangle(self, name: str) -> str | None:
        return None

    def disassemble(self, address: int) -> str | None:
        """gdb's own text for an instruction, for architectures that gdbext cannot decode."""
        return None


class Target(Protocol):
    name: str
    origin: Origin
    machine: Machine
    order: str
    pid: int | None
    proc_id: int | None
    """For a live process on this machine, the number in /proc of a thread that has not ended."""
    auxv: Mapping[int, int]
    mappings: Sequence[FileMapping]
    """Empty where the target lists none; modules then come from the dynamic loader's `link_map`."""
    mapped_files: Mapping[str, str]
    """By a mapping's path, another that opens the same file though it has been deleted or replaced."""
    regions: Sequence[Region]
    """By rising address. Empty for a remote target."""
    debugger: Debugger
    warnings: Sequence[str]

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes that the process or the core itself holds. Gaps are never filled from files on disk."""

    def threads(self) -> Iterator[Thread]:
        """The thread that took the signal comes first."""

    def vector_registers(self, thread_id: int, names: Sequence[str]) -> dict[str, bytes]:
        """Each register's bytes in memory order. Registers whose value is not known are left out."""


def read_words(target: Target, address: int, count: int) -> list[int]:
    size = target.machine.word_size
    data = target.read(address, count * size)
    starts = range(0, len(data) - size + 1, size)
    return [int.from_bytes(data[at : at + size], "little" if target.order == "<" else "big") for at in starts]


def read_string(target: Target, address: int, limit: int = _PATH_MAX) -> str | None:
    data = target.read(address, min(limit, 256))
    if b"\0" not in data:
        data = target.read(address, limit)
    text, terminated, _ = data.partition(b"\0")
    return os.fsdecode(text) if terminated else None
