"""Exact decoding with iced-x86."""

from collections import Counter
from functools import cache
from typing import Any

import iced_x86
from iced_x86 import Decoder, OpAccess, OpKind, Register

from gdbext.isa.instruction import Demand, Flow, Instruction, Syntax
from gdbext.isa.x86.codes import DECODER_OPTIONS, code_demand, code_flags, code_form
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.forms import with_lock_elision
from gdbext.isa.x86.registers import REGISTERS, WHOLE_STATE
from gdbext.isa.x86.text import text_of

__all__ = ["IcedDecoder"]

NAMES = {getattr(Register, name.upper()): name for name in REGISTERS}
READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
NEAR_BRANCHES = {OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64}
WIDE_IMMEDIATES = {OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64}
INFO = iced_x86.InstructionInfoFactory()


class IcedDecoder:
    def __init__(self, bitness: int) -> None:
        self.bitness = bitness

    def decode(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        ip = (address or 0) % 2**self.bitness
        found: Any = Decoder(self.bitness, data, DECODER_OPTIONS, ip).decode()
        # What MPX rejects is a NOP on the CPUs that do not have it.
        found = found or Decoder(self.bitness, data, ip=ip).decode()
        if not found:
            return None
        data = data[: found.len]
        form = code_form(found.code, self.bitness)
        text = text_of(found, syntax)
        mnemonic, kind, needs, alternatives, runs_as, remark = with_lock_elision(form, text)
        reads, writes = registers(found) if may_use_registers(found.code) else ((), ())
        flow = flow_of(mnemonic, data)
        target, slot = (None, None) if flow is Flow.NEXT or address is None else destination(found)
        return Instruction(
            address, data, text, mnemonic, kind, needs, alternatives, True, runs_as, remark,
            reads, writes, flow, target, slot, reference(found, mnemonic) if address is not None else None,
        )  # fmt: skip

    def census(self, data: bytes) -> Counter[Demand]:
        counts: dict[Demand, int] = {}
        for code, count in Counter([found.code for found in Decoder(self.bitness, data, DECODER_OPTIONS)]).items():
            if code:
                demand = code_demand(code, self.bitness)
                counts[demand] = counts.get(demand, 0) + count
        return Counter(counts)


@cache
def may_use_registers(code: int) -> bool:
    """Asking iced for registers is slow, and every vector register came with some extension."""
    return bool(code_flags(code, 32)) and not code_form(code, 64).mnemonic.startswith(WHOLE_STATE)


def destination(found: Any) -> tuple[int | None, int | None]:
    """The target and the slot."""
    if found.op_count and found.op0_kind in NEAR_BRANCHES:
        return found.near_branch_target, None
    is_fixed = (
        found.op0_kind == OpKind.MEMORY
        and not found.memory_index
        and found.memory_segment not in (Register.FS, Register.GS)
    )
    if is_fixed and (found.is_ip_rel_memory_operand or not found.memory_base):
        return None, found.memory_displacement
    return None, None


def reference(found: Any, mnemonic: str) -> int | None:
    if mnemonic == "lea" and found.is_ip_rel_memory_operand:
        return int(found.memory_displacement)
    if mnemonic in ("mov", "push") and found.op_kind(found.op_count - 1) in WIDE_IMMEDIATES:
        return int(found.immediate(found.op_count - 1))
    return None


def registers(found: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read, and those written."""
    used = [(NAMES[use.register], use.access) for use in INFO.info(found).used_registers() if use.register in NAMES]
    if not used:
        return (), ()
    reads = dict.fromkeys(name for name, access in used if access in READS)
    writes = dict.fromkeys(as_named(name, found) for name, access in used if access in WRITES)
    return tuple(reads), tuple(writes)


def as_named(written: str, found: Any) -> str:
    """VEX and EVEX clear the rest of a destination, so iced counts all of its zmm register as written."""
    if not written.startswith("zmm"):
        return written
    operands = (NAMES.get(found.op_register(number), "") for number in range(found.op_count))
    return next((name for name in operands if name[1:] == written[1:]), "x" + written[1:])
