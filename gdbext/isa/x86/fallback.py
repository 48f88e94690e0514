"""Decoding where iced-x86 cannot be installed: extensions from the opcode table, text and registers from capstone."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import capstone
from capstone.x86 import X86_OP_IMM, X86_OP_MEM, X86_OP_REG, X86_REG_RIP

from gdbext.isa.instruction import Flow, Instruction, Syntax
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.encoding import LOCK, Encoding, parse
from gdbext.isa.x86.flags import without_baseline
from gdbext.isa.x86.forms import describe
from gdbext.isa.x86.opcodes import Match, look_up
from gdbext.isa.x86.registers import REGISTERS

__all__ = ["FallbackDecoder"]

AMD_3DNOW = (1, 0x0F)
# Their opcode is their last byte; these are the ones that came with the Athlon.
EXTENDED_3DNOW = frozenset({"pf2iw", "pfnacc", "pfpnacc", "pi2fw", "pswapd"})
# capstone folds the immediate of these into the mnemonic.
WITH_PREDICATE = re.compile("v?p?cmp|vpcom|v?pclmul")
VENDOR_NAMES = {"lcall": "call", "ljmp": "jmp", "movabs": "mov", "retfq": "retf"}
# With one register as both sources, these give zero without reading it.
ZEROING = re.compile("v?p?(xor|sub[bwdq]|subu?s[bw]).*")
# EVEX.P0 bit 3 and P1 bit 2 had fixed values until APX.
EVEX_FIXED_MASK, EVEX_FIXED_VALUE = 0x0804, 0x0004


@cache
def disassembler(bitness: int, syntax: Syntax) -> Any:
    made = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64 if bitness == 64 else capstone.CS_MODE_32)
    made.syntax = capstone.CS_OPT_SYNTAX_ATT if syntax == "att" else capstone.CS_OPT_SYNTAX_INTEL
    made.detail = syntax == "intel"
    return made


class FallbackDecoder:
    def __init__(self, bitness: int) -> None:
        self.bitness = bitness

    def decode(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        found = parse(data, self.bitness)
        if found is None or not is_established(found):
            return None
        match = look_up("established", found, self.bitness)
        detail = self.disassemble(data, address, "intel")
        if match is None and detail is not None:
            match = match_without_table(found, detail)
        if match is None or match.mnemonic is None or match.size > len(data):
            return None
        if detail is None and LOCK in found.prefixes:
            return None
        data = data[: match.size]
        form = describe(match.mnemonic, without_baseline(match.flags, self.bitness), self.bitness)
        flow = flow_of(form.mnemonic, data)
        bare = Instruction(address, data, form.mnemonic, exact=False, flow=flow, **form._asdict())
        shown = detail if syntax == "intel" else self.disassemble(data, address, syntax)
        if detail is None or shown is None or not agree(match, detail):
            return replace(bare, remark=form.remark or "its operands are not shown, as capstone does not know it")
        reads, writes = registers(detail)
        target, slot = (None, None) if flow is Flow.NEXT or address is None else destination(detail, self.bitness)
        text = f"{shown.mnemonic} {shown.op_str}".strip().replace(", ", ",").replace(" {", "{")
        return replace(bare, text=text, reads=reads, writes=writes, target=target, slot=slot)

    def disassemble(self, data: bytes, address: int | None, syntax: Syntax) -> Any:
        return next(disassembler(self.bitness, syntax).disasm(data, (address or 0) % 2**self.bitness, 1), None)


def is_established(found: Encoding) -> bool:
    if found.space == "evex" and int.from_bytes(found.header[1:3], "big") & EVEX_FIXED_MASK != EVEX_FIXED_VALUE:
        return False
    return found.space != "rex2" and found.clashing_prefix is None


def match_without_table(found: Encoding, detail: Any) -> Match | None:
    """The table leaves out the instructions that every x86 CPU has, and 3DNow."""
    name = detail.insn_name()
    if found.space != "legacy" or found.map > 1:
        return None
    if (found.map, found.opcode) == AMD_3DNOW:
        return Match(name, frozenset({"3dnowext" if name in EXTENDED_3DNOW else "3dnow"}), detail.size)
    # capstone ignores a prefix that makes a vector instruction invalid.
    return None if any(registers(detail)) else Match(VENDOR_NAMES.get(name, name), frozenset(), detail.size)


def agree(match: Match, detail: Any) -> bool:
    """capstone takes some newer instructions for older ones whose opcode they share."""
    name = detail.insn_name()
    same_name = VENDOR_NAMES.get(name, name) == match.mnemonic or WITH_PREDICATE.match(name)
    return bool(same_name and detail.size == match.size)


def registers(detail: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read, and those written."""
    if detail.insn_name().startswith("vzero"):
        return (), ()
    reads, writes = (dict.fromkeys(map(detail.reg_name, numbers)) for numbers in detail.regs_access())
    operands = detail.operands
    names = [detail.reg_name(operand.reg) if operand.type == X86_OP_REG else "" for operand in operands]
    # capstone has no access modes for many AVX-512 operands. The first is the destination.
    for position, (operand, name) in enumerate(zip(operands, names, strict=True)):
        if not operand.access:
            (reads if position else writes)[name] = None
    if ZEROING.fullmatch(detail.insn_name()) and len(set(names[-2:])) == 1 and "{k" not in detail.op_str:
        reads = {}
    return tuple(name for name in reads if name in REGISTERS), tuple(name for name in writes if name in REGISTERS)


def destination(detail: Any, bitness: int) -> tuple[int | None, int | None]:
    """The target and the slot."""
    if len(detail.operands) != 1 or detail.insn_name().startswith(("ret", "int")):
        return None, None
    operand = detail.operands[0]
    if operand.type == X86_OP_IMM:
        return operand.imm % 2**bitness, None
    memory = operand.mem
    if operand.type != X86_OP_MEM or memory.index or memory.segment or memory.base not in (0, X86_REG_RIP):
        return None, None
    return None, (memory.disp + (detail.address + detail.size if memory.base else 0)) % 2**bitness
