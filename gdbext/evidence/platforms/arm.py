"""32-bit Arm Linux. Layouts are those of <asm/ucontext.h> and <asm/sigcontext.h>."""

import struct
from collections.abc import Iterator, Mapping, Sequence

from gdbext.evidence.platforms.base import Platform, ReadMemory, SignalFrame
from gdbext.evidence.platforms.hwcap import HwcapPlatform, numbered, positions

__all__ = ["load"]

_NT_ARM_VFP = 0x400
_THUMB_BIT = 1 << 5
# ucontext: trap_no and oldmask, then r0 to r15 and cpsr. The VFP record follows.
_CONTEXT = struct.Struct("<20x 8x I 17I 4x 128x")
_REGISTERS = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc", "cpsr")
_VFP_RECORD = struct.pack("<II", 0x56465001, 288)
_VFP_BYTES = 32 * 8
_REGISTER_BYTES = {"s": 4, "d": 8, "q": 16}
_MAX_FRAME_BYTES = 4096


def load(name: str) -> Platform:
    return _Arm()


class _Arm(HwcapPlatform):
    status_registers = ("cpsr", "lr")
    saved_pc_operand = r"#(92|0x5c)\]"
    system_calls = (b"\x00\x00\x00\xef", b"\x00\xdf")

    def instruction_set(self, registers: Mapping[str, int]) -> str | None:
        return None if "cpsr" not in registers else "thumb" if registers["cpsr"] & _THUMB_BIT else "arm"

    def signal_frames(self, stack: bytes, address: int) -> Iterator[SignalFrame]:
        for start in positions(stack, _VFP_RECORD, _CONTEXT.size, _CONTEXT.size):
            blocked, *values = _CONTEXT.unpack_from(stack, start)
            registers, here = dict(zip(_REGISTERS, values, strict=True)), address + start
            # Only some frames record the alternate stack, but any other lies just below the code that it interrupted.
            alternate = not 0 < registers["sp"] - here < _MAX_FRAME_BYTES
            vectors = here + _CONTEXT.size + len(_VFP_RECORD)
            yield SignalFrame(here, registers["pc"], registers["sp"], None, blocked, registers, vectors, alternate)

    def registers_in_notes(self, notes: Mapping[int, bytes], names: Sequence[str]) -> dict[str, bytes]:
        return _registers(names, notes.get(_NT_ARM_VFP, b"")[:_VFP_BYTES])

    def registers_in_frame(self, read: ReadMemory, frame: SignalFrame, names: Sequence[str]) -> dict[str, bytes]:
        return _registers(names, read(frame.vector_state, _VFP_BYTES))


def _registers(names: Sequence[str], data: bytes) -> dict[str, bytes]:
    """s, d and q are views of the same bytes."""

    def read(bank: str, number: int) -> bytes:
        size = _REGISTER_BYTES.get(bank, 0)
        return data[size * number : size * (number + 1)]

    return numbered(names, read)
