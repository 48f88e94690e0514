"""A decoder's answer where it has one; else a newer extension's shape; else why the bytes are no instruction."""

from collections import Counter
from collections.abc import Iterator

from gdbext.isa.instruction import Demand, Instruction, Kind, Syntax
from gdbext.isa.x86.decoder import Decoder, undecoded
from gdbext.isa.x86.encoding import LONGEST
from gdbext.isa.x86.registers import REGISTERS

__all__ = ["X86"]

# Endings for bytes that may have been cut short: each ModRM.reg with a register and with memory, then some that the
# choosier opcodes need (a SIB byte, 3DNow's suffix).
ENDINGS = [bytes([mod | reg << 3]) * LONGEST for mod in (0, 0xC0) for reg in range(8)]
ENDINGS += [b"\x0c" + b"\x90" * LONGEST, b"\x90" * LONGEST]


class X86:
    longest_instruction = LONGEST

    def __init__(self, name: str, decoder: Decoder) -> None:
        self.name = name
        self.decoder = decoder

    def decode(self, data: bytes, address: int | None = None, syntax: Syntax = "att") -> Instruction:
        data = bytes(data[:LONGEST])
        if found := self.recognise(data, address, syntax):
            return found
        if len(data) < LONGEST and any(self.recognise((data + end)[:LONGEST], None, syntax) for end in ENDINGS):
            return undecoded(address, data, Kind.TRUNCATED)
        from gdbext.isa.x86.invalid import why_invalid

        kind, remark = why_invalid(data, self.decoder)
        return undecoded(address, data, kind, remark)

    def recognise(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        if found := self.decoder.decode(data, address, syntax):
            return found
        from gdbext.isa.x86.newer import guess

        return guess(data, address, self.decoder)

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        offset = 0
        while offset < len(data):
            found = self.decode(data[offset : offset + LONGEST], address + offset, syntax)
            if found.kind is Kind.INVALID:
                found = undecoded(found.address, found.data[:1], found.kind, found.remark)
            yield found
            offset += len(found.data)

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        from gdbext.isa.x86.reader import from_text

        return from_text(text, address, self.decoder.bitness)

    def census(self, data: bytes) -> Counter[Demand]:
        found = self.decoder.census(data)
        return Counter(_demand(i) for i in self.sweep(data, 0) if i.decoded) if found is None else found

    def register_bits(self, register: str) -> int | None:
        return REGISTERS.get(register)


def _demand(found: Instruction) -> Demand:
    legacy_sse = "xmm" in (found.text or "") and not (found.mnemonic or "").startswith("v")
    return Demand(found.needs, found.alternatives, not found.runs_as, "avx" if legacy_sse else None)
