"""Exact decoding with iced-x86."""

from typing import Any

import iced_x86
from iced_x86 import Decoder, OpAccess, OpKind, Register

from gdbext.isa.instruction import Flow, Instruction, Syntax
from gdbext.isa.x86.codes import DECODER_OPTIONS, code_form
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.forms import with_lock_elision
from gdbext.isa.x86.registers import REGISTERS
from gdbext.isa.x86.text import text_of

__all__ = ["IcedDecoder"]

NAMES = {getattr(Register, name.upper()): name for name in REGISTERS}
READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
NEAR_BRANCHES = {OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64}
WHOLE_STATE = ("vzero", "xsave", "xrstor", "fxsave", "fxrstor", "ldtilecfg", "tilerelease")
INFO = iced_x86.InstructionInfoFactory()


class IcedDecoder:
    def __init__(self, bitness: int) -> None:
        self.bitness = bitness

    def decode(self, data: bytes, address: int | None, syntax: Syntax) -> Instruction | None:
        ip = (address or 0) % 2**self.bitness
        # What MPX rejects is a NOP on the CPUs that do not have it.
        found: Any = (
            Decoder(self.bitness, data, DECODER_OPTIONS, ip).decode() or Decoder(self.bitness, data, ip=ip).decode()
        )
        if not found:
            return None
        data = data[: found.len]
        form = code_form(found.code, self.bitness)
        if (found.has_xacquire_prefix or found.has_xrelease_prefix) and elides_lock(found, form.mnemonic):
            form = with_lock_elision(form)
        reads, writes = ((), ()) if form.mnemonic.startswith(WHOLE_STATE) else registers(found)
        flow = flow_of(form.mnemonic, data)
        target, slot = (None, None) if flow is Flow.NEXT or address is None else destination(found)
        return Instruction(
            address=address,
            data=data,
            text=text_of(found, syntax),
            reads=reads,
            writes=writes,
            flow=flow,
            target=target,
            slot=slot,
            **form._asdict(),
        )


def elides_lock(found: Any, mnemonic: str) -> bool:
    return bool(found.has_lock_prefix or mnemonic in ("xchg", "mov"))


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
