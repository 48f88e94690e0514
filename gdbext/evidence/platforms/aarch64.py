"""AArch64 Linux. Layouts are those of <asm/sigcontext.h> and <asm/ptrace.h>."""

import struct
from collections.abc import Iterator, Mapping, Sequence

from gdbext.evidence.platforms.base import Platform, ReadMemory, SignalFrame
from gdbext.evidence.platforms.hwcap import HwcapPlatform, numbered, positions, refused_at

__all__ = ["load"]

_NT_PRFPREG, _NT_ARM_SVE, _NT_ARM_ZA = 2, 0x405, 0x40C
# rt_sigframe: siginfo; uc_stack and uc_sigmask; then x0 to x30, sp, pc and pstate. Records of further state follow.
_FRAME = struct.Struct("<128x 16x Q 8x Q Q 128x 8x 34Q 8x")
_REGISTERS = (*(f"x{number}" for number in range(31)), "sp", "pc", "cpsr")
_RECORD = struct.Struct("<IIH")  # magic, size and, for SVE and ZA, the vector length in bytes
_FPSIMD_MAGIC, _SVE_MAGIC, _ZA_MAGIC = 0x46508001, 0x53564501, 0x54366345
_FIRST_RECORD = struct.pack("<II", _FPSIMD_MAGIC, 528)
_RECORDS_BYTES = 4096
_HEADER_BYTES = 16  # before the registers, in each record and in the notes for SVE and ZA
_NOTE_HEADER = struct.Struct("<8x H 2x H")  # user_sve_header: vl, flags
_SVE_PT_REGS_SVE = 1


def load(name: str) -> Platform:
    return _AArch64()


class _AArch64(HwcapPlatform):
    status_registers = ("cpsr", "x30")
    saved_pc_operand = r"#(440|0x1b8)\]"
    system_calls = (b"\x01\x00\x00\xd4",)

    def signal_frames(self, stack: bytes, address: int) -> Iterator[SignalFrame]:
        for start in positions(stack, _FIRST_RECORD, _FRAME.size, _FRAME.size):
            stack_start, stack_size, blocked, *values = _FRAME.unpack_from(stack, start)
            registers, here = dict(zip(_REGISTERS, values, strict=True)), address + start
            # Without SA_SIGINFO the kernel leaves the siginfo unwritten.
            illegal = refused_at(stack, start, registers["pc"]) or None
            alternate = stack_start <= here < stack_start + stack_size
            yield SignalFrame(
                here, registers["pc"], registers["sp"], illegal, blocked, registers, here + _FRAME.size, alternate
            )

    def registers_in_notes(self, notes: Mapping[int, bytes], names: Sequence[str]) -> dict[str, bytes]:
        sve, za = notes.get(_NT_ARM_SVE, b""), notes.get(_NT_ARM_ZA, b"")
        length, flags = _NOTE_HEADER.unpack_from(sve) if len(sve) >= _HEADER_BYTES else (0, 0)
        scalable = sve[_HEADER_BYTES:] if flags & _SVE_PT_REGS_SVE else b""
        return _registers(names, notes.get(_NT_PRFPREG, b""), scalable, length, za[_HEADER_BYTES:])

    def registers_in_frame(self, read: ReadMemory, frame: SignalFrame, names: Sequence[str]) -> dict[str, bytes]:
        data = read(frame.vector_state, _RECORDS_BYTES)
        records: dict[int, tuple[bytes, int]] = {}
        at = 0
        while at + _RECORD.size <= len(data) and (record := _RECORD.unpack_from(data, at))[1]:
            records[record[0]] = data[at + _HEADER_BYTES : at + record[1]], record[2]
            at += record[1]
        fixed, scalable, za = (records.get(magic, (b"", 0)) for magic in (_FPSIMD_MAGIC, _SVE_MAGIC, _ZA_MAGIC))
        return _registers(names, fixed[0], *scalable, za[0])


def _registers(names: Sequence[str], fixed: bytes, scalable: bytes, length: int, za: bytes) -> dict[str, bytes]:
    """`scalable` is z0 to z31, p0 to p15 and ffr."""

    def read(bank: str, number: int) -> bytes:
        predicate = length // 8
        data, start, size = {
            "v": (fixed, 16 * number, 16),
            "z": (scalable, length * number, length),
            "p": (scalable, 32 * length + predicate * number, predicate),
            "ffr": (scalable, 32 * length + 16 * predicate, predicate),
            "za": (za, 0, len(za)),
        }.get(bank, (b"", 0, 0))
        return data[start : start + size] if start + size <= len(data) else b""

    return numbered(names, read)
