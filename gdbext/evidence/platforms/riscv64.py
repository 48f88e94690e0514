"""RISC-V 64 Linux. Layouts are those of <asm/ucontext.h> and <asm/ptrace.h>."""

import signal
import struct
from collections.abc import Iterator, Mapping, Sequence

from gdbext.evidence.platforms.base import Platform, ReadMemory, SignalFrame, refused_at
from gdbext.evidence.platforms.hwcap import HwcapPlatform, numbered, positions

__all__ = ["load"]

_NT_RISCV_VECTOR = 0x901
# rt_sigframe: siginfo, which is always written; uc_stack and uc_sigmask; pc, ra and sp; the other registers.
_FRAME = struct.Struct("<128x 16x Q 8x Q Q 128x 3Q 232x 520x")
_SIGILL = struct.pack("<ii", signal.SIGILL, 0)
_VECTOR_RECORD = struct.Struct("<I 4x 32x QQ")  # magic, vlenb, and the address of the registers
_VECTOR_MAGIC = 0x53465457
_NOTE_HEADER = struct.Struct("<32x Q")  # vlenb
_LONGEST_VECTOR = 8192


def load(name: str) -> Platform:
    return _RiscV()


class _RiscV(HwcapPlatform):
    status_registers = ("ra",)
    saved_pc_operand = r"\b(176|0xb0)\("
    system_calls = (b"\x73\x00\x00\x00",)

    def signal_frames(self, stack: bytes, address: int) -> Iterator[SignalFrame]:
        for start in positions(stack, _SIGILL, 0, _FRAME.size):
            stack_start, stack_size, blocked, pc, ra, sp = _FRAME.unpack_from(stack, start)
            here = address + start
            if pc and refused_at(stack, start, pc):
                alternate = stack_start <= here < stack_start + stack_size
                yield SignalFrame(here, pc, sp, True, blocked, {"ra": ra}, here + _FRAME.size, alternate)

    def registers_in_notes(self, notes: Mapping[int, bytes], names: Sequence[str]) -> dict[str, bytes]:
        note = notes.get(_NT_RISCV_VECTOR, b"")
        if len(note) < _NOTE_HEADER.size:
            return {}
        return _registers(names, note[_NOTE_HEADER.size :], *_NOTE_HEADER.unpack_from(note))

    def registers_in_frame(self, read: ReadMemory, frame: SignalFrame, names: Sequence[str]) -> dict[str, bytes]:
        record = read(frame.vector_state, _VECTOR_RECORD.size).ljust(_VECTOR_RECORD.size, b"\0")
        magic, length, place = _VECTOR_RECORD.unpack(record)
        known = magic == _VECTOR_MAGIC and length <= _LONGEST_VECTOR
        return _registers(names, read(place, 32 * length), length) if known else {}


def _registers(names: Sequence[str], data: bytes, length: int) -> dict[str, bytes]:
    return numbered(names, lambda bank, number: data[length * number : length * (number + 1)] if bank == "v" else b"")
