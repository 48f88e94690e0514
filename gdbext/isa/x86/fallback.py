"""Decoding where iced-x86 cannot be installed: extensions from the opcode table, text and registers from capstone."""

import re
from functools import cache
from typing import Any

import capstone
from capstone.x86 import X86_OP_IMM, X86_OP_MEM, X86_OP_REG, X86_REG_RIP

from gdbext.isa.instruction import Flow, Instruction, Syntax
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.encoding import LOCK, Encoding, parse
from gdbext.isa.x86.flags import without_baseline
from gdbext.isa.x86.forms import describe, with_lock_elision
from gdbext.isa.x86.opcodes import Match, look_up
from gdbext.isa.x86.registers import REGISTERS, WHOLE_STATE

__all__ = ["FallbackDecoder"]

AMD_3DNOW = (1, 0x0F)
# Their opcode is their last byte; these are the ones that came with the Athlon.
EXTENDED_3DNOW = frozenset({"pf2iw", "pfnacc", "pfpnacc", "pi2fw", "pswapd"})
# capstone folds the immediate of these into the mnemonic.
WITH_PREDICATE = re.compile("v?p?cmp|vpcom|v?pclmul")
VENDOR_NAMES = {
    "lcall": "call",
    "ljmp": "jmp",
    "movabs": "mov",
    "retfq": "retf",
    "fcompi": "fcomip",
    "fucompi": "fucomip",
}
# Intel SDM volume 2, LOCK. The destination must be in memory.
LOCKABLE = frozenset(
    {"adc", "add", "and", "btc", "btr", "bts", "cmpxchg", "cmpxchg8b", "cmpxchg16b", "dec", "inc", "neg", "not", "or"}
    | {"sbb", "sub", "xadd", "xchg", "xor"}
)
# With one register as both sources, these give zero without reading it.
ZEROING = re.compile("v?p?(xor|sub[bwdq]|subu?s[bw]).*")


@cache
def disassembler(bitness: int, syntax: Syntax | None) -> Any:
    """With no syntax, the slower one that gives operands, in Intel's order."""
    made = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64 if bitness == 64 else capstone.CS_MODE_32)
    made.syntax = capstone.CS_OPT_SYNTAX_ATT if syntax == "att" else capstone.CS_OPT_SYNTAX_INTEL
    made.detail = syntax is None
    return made


class FallbackDecoder:
    def __init__(self, bitness: int) -> None:
        self.bitness = bitness

    def census(self, data: bytes) -> None:
        return None

    def decode(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        found = parse(data, self.bitness)
        if found is None or not is_established(found):
            return None
        match = look_up("established", found, self.bitness)
        detail = self.disassemble(data, address, None)
        if match is None and detail is not None:
            match = match_without_table(found, detail)
        if match is None or match.mnemonic is None or match.size > len(data):
            return None
        if LOCK in found.prefixes and (match.mnemonic not in LOCKABLE or not writes_memory(detail)):
            return None
        data = data[: match.size]
        flow = flow_of(match.mnemonic, data)
        form = describe(match.mnemonic, without_baseline(match.flags, self.bitness), self.bitness)
        shown = self.disassemble(data, address, syntax)
        if detail is None or shown is None or not agree(match, detail):
            form = form._replace(remark=form.remark or "its operands are not shown, as capstone does not know it")
            return Instruction(address, data, form.mnemonic, exact=False, flow=flow, **form._asdict())
        text = f"{shown.mnemonic} {shown.op_str}".strip().replace(", ", ",").replace(" {", "{")
        reads, writes = registers(found, detail) if match.flags else ((), ())
        target, slot = (None, None) if flow is Flow.NEXT or address is None else destination(detail, self.bitness)
        return Instruction(
            address, data, text, exact=False, reads=reads, writes=writes, flow=flow, target=target, slot=slot,
            **with_lock_elision(form, text)._asdict(),
        )  # fmt: skip

    def disassemble(self, data: bytes, address: int | None, syntax: Syntax | None) -> Any:
        return next(disassembler(self.bitness, syntax).disasm(data, (address or 0) % 2**self.bitness, 1), None)


def is_established(found: Encoding) -> bool:
    return found.space != "rex2" and not found.uses_b4_or_x4 and found.clashing_prefix is None


def match_without_table(found: Encoding, detail: Any) -> Match | None:
    """The table leaves out the instructions that every x86 CPU has, and 3DNow."""
    name = vendor_name(detail)
    if found.space != "legacy" or found.map > 1:
        return None
    if (found.map, found.opcode) == AMD_3DNOW:
        return Match(name, frozenset({"3dnowext" if name in EXTENDED_3DNOW else "3dnow"}), detail.size)
    # capstone ignores a prefix that makes a vector instruction invalid.
    return None if "mm" in detail.op_str else Match(name, frozenset(), detail.size)


def vendor_name(detail: Any) -> str:
    name: str = detail.mnemonic.split()[-1]
    return VENDOR_NAMES.get(name, name)


def agree(match: Match, detail: Any) -> bool:
    """capstone takes some newer instructions for older ones whose opcode they share."""
    name = vendor_name(detail)
    same_name = name == match.mnemonic or WITH_PREDICATE.match(name)
    return bool(same_name and detail.size == match.size)


def writes_memory(detail: Any) -> bool:
    return detail is not None and (detail.operands[0].type == X86_OP_MEM or detail.insn_name() == "xchg")


def registers(found: Encoding, detail: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read, and those written."""
    mnemonic = detail.insn_name()
    if mnemonic.startswith(WHOLE_STATE):
        return (), ()
    reads, writes = ([*map(detail.reg_name, numbers)] for numbers in detail.regs_access())
    names = [detail.reg_name(operand.reg) if operand.type == X86_OP_REG else "" for operand in detail.operands]
    if not any(operand.access for operand in detail.operands) and "test" in mnemonic:
        reads += names
    elif found.space == "evex" or not any(operand.access for operand in detail.operands):
        # capstone's access modes are missing or wrong for much of AVX-512, its mask instructions included.
        into_mask = any(name.startswith("k") for name in names[:1])
        merges = found.aaa and not found.z and not into_mask and "blendm" not in mnemonic
        reads = [name for name in reads if not (into_mask and name == names[0])] + names[1:] + names[:1] * bool(merges)
        clears_mask = re.match("vp?(gather|scatter)(?!pf)", mnemonic)
        writes += [] if "comi" in mnemonic else names[:1] + [f"k{found.aaa}"] * bool(clears_mask)
    if mnemonic.endswith("strm"):
        writes.append("xmm0")
    if found.space == "vex" and "gather" in mnemonic:
        reads, writes = reads + names, writes + names
    if ZEROING.fullmatch(mnemonic) and len(set(names[-2:])) == 1 and not found.aaa:
        reads = []
    return vector_only(reads), vector_only(writes)


def vector_only(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name in REGISTERS))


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
