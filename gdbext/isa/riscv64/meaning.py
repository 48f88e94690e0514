"""An instruction's meaning from its mnemonic and operands, whether capstone or another disassembler wrote them."""

import re
from collections.abc import Sequence

from gdbext.isa.instruction import Flow, Instruction, Kind
from gdbext.isa.riscv64.csrs import csr_access
from gdbext.isa.riscv64.rules import Rule, rule_of

__all__ = ["describe", "split_operands"]

_NO_RULE = Rule(kind=Kind.GUESSED, remark="gdbext does not know which extension it belongs to")
_VECTOR = re.compile(r"(v\d+)(\.t)?")
_VECTOR_STORE = re.compile(r"(th\.)?vs(?!ext|et).*\.v")
_SEGMENT = re.compile(r"seg(\d)|^v[ls](\d)r|^vmv(\d)r")
_READS_DESTINATION = re.compile(
    r"(th\.)?v(f?w?n?m(acc|sac)|f?n?m(add|sub)|maqa|slideup|aes([de][fm]|kf2|z)|sha2|sm3c|sm4r|ghsh|gmul)"
)
_BRANCH = re.compile(r"b(eq|ne|lt|ge|gt|le)[uz]?")
_FLOWS = {"ret": Flow.RETURN, "ecall": Flow.SYSCALL, "ebreak": Flow.STOP, "unimp": Flow.STOP}
_HEX = re.compile(r"(0x)?[0-9a-f]+")
_VECTOR_REGISTERS = 32


def split_operands(text: str) -> list[str]:
    return [operand.strip() for operand in text.split(",")] if text else []


def describe(address: int | None, data: bytes, text: str, mnemonic: str, operands: Sequence[str]) -> Instruction:
    mnemonic, rule = csr_access(mnemonic, operands) or (mnemonic, rule_of(mnemonic) or _NO_RULE)
    plain = mnemonic.removeprefix("c.")
    flow = _flow(plain, operands)
    direct = flow is Flow.BRANCH or plain in ("j", "jal")
    reads, writes = _vector_registers(mnemonic, operands) if mnemonic.startswith(("v", "th.v")) else ((), ())
    return Instruction(
        address,
        data,
        text,
        mnemonic,
        rule.kind,
        rule.needs,
        rule.alternatives,
        exact=rule.kind is not Kind.GUESSED,
        runs_as=rule.runs_as,
        remark=rule.remark,
        reads=reads,
        writes=writes,
        flow=flow,
        target=int(operands[-1], 16) if direct and operands and _HEX.fullmatch(operands[-1]) else None,
    )


def _flow(mnemonic: str, operands: Sequence[str]) -> Flow:
    # Only ra and t0 hold return addresses: a stub of the linkage table jumps with `jalr t1, t3`.
    links = len(operands) < 2 or operands[0] in ("ra", "t0")
    if mnemonic in ("j", "jr") or (mnemonic in ("jal", "jalr") and not links):
        return Flow.RETURN if operands and operands[-1] in ("ra", "0(ra)") else Flow.JUMP
    if mnemonic in ("jal", "jalr"):
        return Flow.CALL
    return Flow.BRANCH if _BRANCH.fullmatch(mnemonic) else _FLOWS.get(mnemonic, Flow.NEXT)


def _vector_registers(mnemonic: str, operands: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read and those written. How many more a group takes depends on `vtype`, which the instruction hides."""
    named = [match[1] for operand in operands if (match := _VECTOR.fullmatch(operand))]
    if not named or named[0] != operands[0]:
        return tuple(dict.fromkeys(named)), ()
    segment = _SEGMENT.search(mnemonic)
    count = int("".join(segment.groups(""))) if segment else 1
    first, sources = _group(named[0], count), named[1:]
    if segment and mnemonic.startswith("vmv") and sources:
        sources = _group(sources[0], count)
    store = _VECTOR_STORE.fullmatch(mnemonic)
    reads = first + sources if store or _READS_DESTINATION.match(mnemonic) else sources
    return tuple(dict.fromkeys(reads)), () if store else tuple(first)


def _group(register: str, count: int) -> list[str]:
    start = int(register[1:])
    return [f"v{number}" for number in range(start, min(start + count, _VECTOR_REGISTERS))]
