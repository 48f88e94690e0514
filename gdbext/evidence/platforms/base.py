"""The interface of a platform. As it stands it serves for an architecture of which nothing is known."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gdbext.cpu.model import Cpu
from gdbext.elf.core import CoreFile
from gdbext.evidence.code.modules import Modules
from gdbext.evidence.targets.target import Target, Thread

__all__ = ["Platform", "SignalFrame"]


class SignalFrame(NamedTuple):
    """The context that the kernel saved on a stack to run a handler. It may be left over from one that has returned."""

    address: int
    pc: int
    sp: int
    illegal: bool | None
    """Whether an illegal instruction caused it; None where the frame does not say."""
    blocked: int
    """The signals that were blocked before the handler ran."""
    registers: Mapping[str, int]
    vector_state: int = 0
    """The address of the saved vector registers."""
    on_alternate_stack: bool = False


class Platform:
    status_registers: Sequence[str] = ()
    """The registers, beside pc and sp, that the methods here read from a thread."""
    saved_pc_operand: str | None = None
    """A pattern for the operand by which a handler reaches the pc in its `ucontext_t`."""

    def recorded_cpu(self, target: Target, modules: Modules, core: CoreFile | None) -> Cpu | None:
        """The CPU that the process ran on."""
        return None

    def signal_frames(self, stack: bytes, address: int) -> Iterator[SignalFrame]:
        """What looks like a signal frame in `stack`, which starts at `address`, newest first."""
        return iter(())

    def instruction_set(self, registers: Mapping[str, int]) -> str | None:
        """Which one a thread with these registers is running, where the architecture has several."""
        return None

    def restarts_fault(self, thread: Thread) -> bool:
        """Whether the thread is about to try again an instruction that has just faulted."""
        return False

    def follows_system_call(self, before: bytes) -> bool:
        """Whether these bytes end with a system call."""
        return False

    def registers_in_notes(self, notes: Mapping[int, bytes], names: Sequence[str]) -> dict[str, bytes]:
        return {}

    def registers_in_frame(self, target: Target, frame: SignalFrame, names: Sequence[str]) -> dict[str, bytes]:
        return {}
