"""Exact decoding with iced-x86."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import iced_x86
from iced_x86 import Decoder, DecoderError, FlowControl, Formatter, FormatterSyntax, MemorySizeOptions, OpAccess

from gdbext.isa.instruction import Flow, Instruction, Kind, Syntax
from gdbext.isa.x86.codes import DECODER_OPTIONS, code_form
from gdbext.isa.x86.registers import REGISTERS, register_bits

__all__ = ["IcedX86"]

NAMES = {getattr(iced_x86.Register, name.upper()): name for name in REGISTERS}
READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
FLOWS = {
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.JUMP,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.RETURN: Flow.RETURN,
    FlowControl.EXCEPTION: Flow.STOP,
}
INFO = iced_x86.InstructionInfoFactory()


@cache
def formatter(syntax: Syntax) -> Formatter:
    made = Formatter(FormatterSyntax.GAS if syntax == "att" else FormatterSyntax.INTEL)
    made.hex_prefix, made.hex_suffix = "0x", ""
    made.uppercase_hex = made.small_hex_numbers_in_decimal = made.branch_leading_zeros = made.show_branch_size = False
    made.add_leading_zero_to_hex_numbers = False
    made.rip_relative_addresses = made.always_show_scale = made.show_zero_displacements = True
    if syntax == "intel":
        made.uppercase_keywords = True
        made.memory_size_options = MemorySizeOptions.ALWAYS
    return made


def registers(found: Any, mnemonic: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if mnemonic.startswith("vzero"):
        return (), ()
    used = [(NAMES[use.register], use.access) for use in INFO.info(found).used_registers() if use.register in NAMES]
    operands = [NAMES.get(found.op_register(n), "") for n in range(found.op_count)]

    def narrow(name: str) -> str:
        return next((o for o in operands if o[1:] == name[1:]), "x" + name[1:]) if name[0] == "z" else name

    reads = dict.fromkeys(name for name, access in used if access in READS)
    writes = dict.fromkeys(narrow(name) for name, access in used if access in WRITES)
    return tuple(reads), tuple(writes)


class IcedX86:
    longest_instruction = 15
    register_bits = staticmethod(register_bits)

    def __init__(self, name: str, bitness: int) -> None:
        self.name = name
        self.bitness = bitness

    def decode(self, data: bytes, address: int | None = None, syntax: Syntax = "att") -> Instruction:
        data = data[:15]
        decoder = Decoder(self.bitness, data, DECODER_OPTIONS, ip=(address or 0) % 2**64)
        found: Any = decoder.decode()
        if not found:
            kind = Kind.TRUNCATED if decoder.last_error == DecoderError.NO_MORE_BYTES else Kind.INVALID
            return Instruction(address, data, None, kind=kind, exact=False, flow=Flow.STOP)
        form = code_form(found.code, self.bitness)
        reads, writes = registers(found, form.mnemonic)
        flow = Flow.SYSCALL if form.mnemonic in ("syscall", "sysenter") else FLOWS.get(found.flow_control, Flow.NEXT)
        known = address is not None and flow is not Flow.NEXT
        target = (found.near_branch_target or None) if known else None
        slot = found.ip_rel_memory_address if known and found.is_ip_rel_memory_operand else None
        return Instruction(
            address,
            data[: found.len],
            formatter(syntax).format(found),
            form.mnemonic,
            form.kind,
            form.needs,
            form.alternatives,
            True,
            form.runs_as,
            form.remark,
            reads,
            writes,
            flow,
            target,
            slot,
        )

    def sweep(self, data: bytes, address: int, syntax: Syntax = "att") -> Iterator[Instruction]:
        offset = 0
        while offset < len(data):
            found = self.decode(data[offset : offset + 15], address + offset, syntax)
            if not found.decoded:
                found = Instruction(found.address, found.data[:1], None, kind=found.kind, exact=False, flow=Flow.STOP)
            yield found
            offset += len(found.data)
