"""Capstone's answer where it has one; else a newer extension's shape; else no instruction."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from struct import Struct

import capstone

from gdbext.isa.aarch64.flow import ADDRESS_MASK, flow_of, last_address, with_addresses
from gdbext.isa.aarch64.needs import Ruling, by_mask, by_name, by_shape
from gdbext.isa.aarch64.numeric import word_of
from gdbext.isa.aarch64.registers import accesses, register_bits
from gdbext.isa.aarch64.syntax import is_assembly, split_text
from gdbext.isa.capstone_base import CapstoneArchitecture, undecoded
from gdbext.isa.instruction import Demand, Flow, Instruction, Kind, Syntax

__all__ = ["AArch64"]

WORD = Struct("<I")
# Immediate branches, adr, adrp and the loads and stores of general registers by unsigned offset: all baseline, and
# most of the distinct words in a program. Mask and value, from the Arm ARM, C4.1.
COMMON = ((0x7C000000, 0x14000000), (0x7C000000, 0x34000000), (0x1F000000, 0x10000000), (0x3F800000, 0x39000000))
# A system instruction or register move with op1 = 3, which the architecture keeps for what EL0 may be allowed.
EL0_SYSTEM = (0xFFC70000, 0xD5030000)
UNNAMED = re.compile(r"sysl? |.*\bs\d_\d_c")
# What the operands of an instruction in system.tsv look like. 32-bit Arm's `mrs r0, apsr` has the same mnemonic.
SYSTEM_OPERANDS = re.compile(r"(?:\w+, )?(?:x\d+|xzr)(?:, .*)?|(?![acs]psr)\w+, #\w+|vm?all\w*|all\w+|iall\w*")


class AArch64(CapstoneArchitecture):
    def __init__(self, name: str) -> None:
        self.name = name
        self.capstone = capstone.Cs(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)

    def length(self, data: bytes) -> int:
        return WORD.size

    def decode_unit(self, unit: bytes, address: int | None) -> Instruction:
        (word,) = WORD.unpack(unit)
        mnemonic, operands = self.disassemble(unit, address or 0)
        if ruling := _ruling(word, mnemonic, operands):
            found = _instruction(address, unit, mnemonic, operands, ruling)
            return found if address is not None else replace(found, target=None, reference=None)
        if needs := by_mask(word):
            remark = "it is newer than gdbext's disassembler; LLVM 22 knows it"
            return Instruction(address, unit, None, kind=Kind.GUESSED, needs=needs, exact=False, remark=remark)
        unnamed = f"`{mnemonic} {operands}` names no system register or operation that gdbext knows"
        return undecoded(address, unit, Kind.INVALID, unnamed if mnemonic else None)

    def disassemble(self, unit: bytes, address: int) -> tuple[str, str]:
        for _, _, mnemonic, operands in self.capstone.disasm_lite(unit, address & ADDRESS_MASK):
            return mnemonic, operands.strip().lower()
        return "", ""

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        return with_addresses(super().sweep(data, address), data, address)

    def from_text(self, text: str, address: int | None = None) -> Instruction | None:
        mnemonic, operands = split_text(text)
        word = word_of(mnemonic, operands)
        if raw := re.fullmatch(r"\s*\.inst\s+(0x[0-9a-f]{8})\s*(?:;|//) *undefined\s*", text):
            word = int(raw[1], 16)
        if word is not None:
            return replace(self.decode_unit(WORD.pack(word), address), data=b"")
        ruling = None
        if is_assembly(operands):
            ruling = by_name(mnemonic, operands) or by_shape(mnemonic, operands, certainly_ours=False)
        elif SYSTEM_OPERANDS.fullmatch(operands):
            ruling = by_name(mnemonic, operands)
        return ruling and _instruction(address, b"", mnemonic, operands, ruling)

    def count_units(self, data: bytes) -> Counter[bytes]:
        words = Counter(WORD.iter_unpack(data[: len(data) - len(data) % WORD.size]))
        return Counter({WORD.pack(*word): count for word, count in words.items()})

    def demand(self, unit: bytes) -> Demand | None:
        (word,) = WORD.unpack(unit)
        if any(word & mask == value for mask, value in COMMON):
            return Demand()
        if ruling := _ruling(word, *self.disassemble(unit, 0)):
            return Demand(ruling.needs, faults=not ruling.runs_as)
        return None

    def register_bits(self, register: str) -> int | None:
        return register_bits(register)


def _ruling(word: int, mnemonic: str, operands: str) -> Ruling | None:
    mask, value = EL0_SYSTEM
    if not mnemonic or (word & mask == value and UNNAMED.match(f"{mnemonic} {operands}")):
        return None
    if word == 0:
        return Ruling(kind=Kind.TRAP, remark="the word is all zeros, as padding and wiped memory are")
    return by_name(mnemonic, operands) or by_shape(mnemonic, operands, certainly_ours=True)


def _instruction(address: int | None, data: bytes, mnemonic: str, operands: str, ruling: Ruling) -> Instruction:
    flow = flow_of(mnemonic)
    reads, writes = accesses(mnemonic, operands)
    return Instruction(
        address,
        data,
        f"{mnemonic} {operands}".strip(),
        mnemonic,
        reads=reads,
        writes=writes,
        flow=flow,
        target=last_address(operands) if flow in (Flow.CALL, Flow.JUMP, Flow.BRANCH) else None,
        reference=last_address(operands) if mnemonic == "adr" else None,
        **ruling._asdict(),
    )
