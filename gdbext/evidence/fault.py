"""Finds the instruction that faulted. After a handler has raised the signal again or aborted, it is not at pc."""

import signal
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import chain, islice, pairwise
from typing import NamedTuple

from gdbext.cpu.model import Cpu
from gdbext.evidence.code.program import Program
from gdbext.evidence.platforms import platform
from gdbext.evidence.platforms.base import SignalFrame
from gdbext.evidence.probe import guard_around
from gdbext.evidence.targets.target import Frame, Origin, Signal, Target, Thread
from gdbext.isa.instruction import Instruction, Kind

__all__ = ["MAX_THREADS", "Delivery", "Fault", "find_fault"]

MAX_THREADS = 4096
_STACK_BYTES = {Origin.CORE: 1 << 20, Origin.PROCESS: 1 << 18, Origin.REMOTE: 1 << 16}
_OUTERMOST = {"main", "_start", "__libc_start_main", "start_thread", "clone", "clone3"}
_RAISERS = ("raise", "abort", "kill")
_LONGEST_FRAME_BYTES = 1 << 14
_SIGILL_BIT = 1 << (signal.SIGILL - 1)


class Delivery(Enum):
    FAULT = "fault"
    """The CPU refused the instruction at pc."""
    UNRECORDED = "unrecorded"
    """A SIGILL, with no record of where it came from."""
    HANDLER = "handler"
    """The CPU refused an instruction, and the program's own handler took over."""
    PERHAPS_HANDLER = "perhaps-handler"
    """A stack holds the frame of such a handler, but it may have returned long ago."""
    SENT = "sent"
    """`kill`, `raise` or their kin."""
    NONE = "none"
    """Another signal, or none."""


class Fault(NamedTuple):
    delivery: Delivery
    thread: Thread
    signal: Signal | None
    """What the process stopped or died with."""
    frame: SignalFrame | None = None
    warning: str | None = None

    @property
    def pc(self) -> int | None:
        return self.frame.pc if self.frame else self.thread.pc

    @property
    def registers(self) -> Mapping[str, int]:
        return self.frame.registers if self.frame else self.thread.registers

    def backtrace(self, target: Target) -> list[Frame] | None:
        """From the fault outwards, where gdb is at hand."""
        frames = target.debugger.frames(self.thread)
        if frames is None or self.frame is None:
            return frames
        index = _interrupted_at(frames, self.frame)
        return None if index is None else frames[index:]


def find_fault(program: Program, cpu: Cpu | None) -> Fault | None:
    """None where there is no thread. `cpu` is the one that ran the process."""
    target = program.target
    others = target.threads()
    first = next(others, None)
    if first is None:
        return None
    fault = _at_pc(program, first, first.signal, cpu)
    if fault.delivery is Delivery.FAULT:
        # A handler may itself end in a trap, as Rust's abort does.
        below = _below_handler(program, first, first.signal, cpu)
        return below if below and below.delivery is Delivery.HANDLER and not below.warning else fault
    for thread in islice(chain([first], others), MAX_THREADS):
        if (own := _at_pc(program, thread, thread.signal, cpu)).delivery is Delivery.FAULT:
            return own
        below = _below_handler(program, thread, first.signal, cpu)
        if below and below.delivery is Delivery.HANDLER:
            return below
        if below and fault.delivery is Delivery.NONE:
            fault = below
    return fault


def _at_pc(program: Program, thread: Thread, taken: Signal | None, cpu: Cpu | None) -> Fault:
    program.note_state(thread.pc, thread.registers)
    if taken is None or taken.number != signal.SIGILL:
        return Fault(Delivery.NONE, thread, taken)
    if taken.code is not None and taken.code > 0:
        return Fault(Delivery.FAULT, thread, taken)
    if thread.pc is None:
        return Fault(Delivery.UNRECORDED if taken.code is None else Delivery.SENT, thread, taken)
    system = platform(program.target.machine.name)
    stuck = _cannot_run(program, thread.pc, cpu)
    after_call = system.follows_system_call(program.code(thread.pc - 4, 4)[0])
    if taken.code is None:
        return Fault(Delivery.SENT if after_call and not stuck else Delivery.UNRECORDED, thread, taken)
    # A handler raised it again while it was blocked, so it arrived as the handler returned to the instruction.
    own = taken.sender in (None, program.target.pid)
    again = (own and system.restarts_fault(thread.registers)) or (
        not after_call and (stuck or (own and _returned_to_fault(program, thread, thread.pc, cpu)))
    )
    return Fault(Delivery.FAULT if again else Delivery.SENT, thread, taken)


def _returned_to_fault(program: Program, thread: Thread, pc: int, cpu: Cpu | None) -> bool:
    """The frame of a handler that has just returned lies below the stack pointer, unless it had a stack of its own."""
    frames = _signal_frames(program.target, thread, below=True)
    left = next((frame for frame in frames if (frame.pc, frame.sp) == (pc, thread.sp)), None)
    if left and left.illegal is not None:
        return left.illegal
    instruction = _instruction_at(program, pc)
    return _may_fault(program, instruction, thread.registers, cpu) if instruction else left is not None


def _below_handler(program: Program, thread: Thread, taken: Signal | None, cpu: Cpu | None) -> Fault | None:
    target = program.target
    found = list(_signal_frames(target, thread))
    for frame in found:
        program.note_state(frame.pc, frame.registers)
    candidates = [f for f in found if _is_of_a_fault(program, thread, f, cpu)]
    if not candidates:
        return None
    frames = target.debugger.frames(thread) or []
    # The oldest is the first fault; any newer one happened while it was being handled.
    for frame in reversed(candidates):
        if _interrupted_at(frames, frame) is not None:
            return Fault(Delivery.HANDLER, thread, taken, frame)
    if _reaches_bottom(frames):
        return None
    # Any later handler would have written its own frame over this one, at the top of the alternate stack.
    for frame in reversed(candidates):
        if frame.on_alternate_stack:
            return Fault(Delivery.HANDLER, thread, taken, frame)
    own = thread.signal
    if own is None or own.number not in (signal.SIGILL, signal.SIGABRT) or own.sender not in (None, target.pid):
        return None
    frame = next((f for f in reversed(candidates) if not _recovered_from(program, f, cpu)), candidates[0])
    if _recovered_from(program, frame, cpu):
        return None
    blocked = _blocked_since(thread, frame)
    if own.number == signal.SIGABRT and _is_another_signal(blocked):
        # That signal's handler aborted. If its frame was pushed over this one, this one was dead by then.
        dead = any(other.address < frame.address < other.sp for other in found if other not in candidates)
        return None if dead else Fault(Delivery.PERHAPS_HANDLER, thread, taken, frame)
    if own.number == signal.SIGILL or blocked:
        warning = "The fault was found by searching the stack for a signal frame; a backtrace would confirm it."
        return Fault(Delivery.HANDLER, thread, taken, frame, warning)
    return Fault(Delivery.PERHAPS_HANDLER, thread, taken, frame)


def _is_of_a_fault(program: Program, thread: Thread, frame: SignalFrame, cpu: Cpu | None) -> bool:
    """Whether an illegal instruction caused the frame. Where it does not say, the instruction and the handler may."""
    if frame.illegal is not None:
        return frame.illegal
    if _cannot_run(program, frame.pc, cpu):
        return True
    blocked, own = _blocked_since(thread, frame), thread.signal
    raised = own is not None and own.number == signal.SIGILL and own.sender == program.target.pid
    instruction = _instruction_at(program, frame.pc)
    if instruction is None:
        return raised or blocked == _SIGILL_BIT
    return (raised or not _is_another_signal(blocked)) and _may_fault(program, instruction, frame.registers, cpu)


def _cannot_run(program: Program, address: int, cpu: Cpu | None) -> bool:
    """The instruction at the address is sure to fault."""
    instruction = _instruction_at(program, address)
    if instruction is None or instruction.runs_as:
        return False
    support = cpu and cpu.support(instruction.needs, instruction.alternatives)
    return instruction.kind is not Kind.ORDINARY or bool(support and (support.missing or support.disabled))


def _may_fault(program: Program, instruction: Instruction, registers: Mapping[str, int], cpu: Cpu | None) -> bool:
    """The CPU is not known to have what the instruction needs, or the thread's state may forbid it."""
    unsure = any(cpu.support(instruction.needs, instruction.alternatives)) if cpu else instruction.needs
    image = program.image_at(instruction.address or 0)
    return bool(unsure and not instruction.runs_as) or platform(program.target.machine.name).refuses_in_state(
        instruction, registers, cpu, image.elf if image else None
    )


def _instruction_at(program: Program, address: int) -> Instruction | None:
    return program.instruction_at(address)[0] if program.decodable else None


def _recovered_from(program: Program, frame: SignalFrame, cpu: Cpu | None) -> bool:
    """A probe's handler either jumps back to a setjmp, or moves the saved pc on to an instruction that runs."""
    instruction = _instruction_at(program, frame.pc)
    if instruction and instruction.kind is Kind.ORDINARY and not instruction.needs:
        return not _may_fault(program, instruction, frame.registers, cpu)
    return guard_around(program, frame.pc, frame.sp, frame.registers) is not None


def _signal_frames(target: Target, thread: Thread, below: bool = False) -> Iterator[SignalFrame]:
    """Those in the part of the stack that is in use, or else just below it."""
    sp = thread.sp
    if sp is None:
        return
    start, end = (max(sp - _LONGEST_FRAME_BYTES, 0), sp) if below else (sp, sp + _STACK_BYTES[target.origin])
    if stack := next((region for region in target.regions if region.start <= sp < region.end), None):
        start, end = max(start, stack.start), min(end, stack.end)
    yield from platform(target.machine.name).signal_frames(target.read(start, end - start), start)


def _interrupted_at(frames: list[Frame], saved: SignalFrame) -> int | None:
    pairs = enumerate(pairwise(frames), 1)
    return next((index for index, (newer, frame) in pairs if newer.signal and frame.pc == saved.pc), None)


def _reaches_bottom(frames: list[Frame]) -> bool:
    """Whether gdb unwound the whole stack, with the C library's symbols to guide it."""
    names = [(frame.name or "").removeprefix("__GI_") for frame in frames]
    return bool(_OUTERMOST.intersection(names)) and (all(names) or any(name.endswith(_RAISERS) for name in names))


def _blocked_since(thread: Thread, frame: SignalFrame) -> int:
    """Entering a handler blocks signals, and leaving it unblocks them. i386 frames record the first 32 only."""
    return (thread.blocked or 0) & ~frame.blocked & 0x7FFFFFFF


def _is_another_signal(blocked: int) -> bool:
    """By default a handler blocks just its own signal. One that blocks several, as Java's does, may be any signal's."""
    return blocked.bit_count() == 1 and blocked != _SIGILL_BIT
