"""What an instruction needs and does, from its form. Bytes and text share these rules."""

import re
from typing import Literal

from gdbext.isa.arm.form import ArmForm
from gdbext.isa.arm.registers import accesses
from gdbext.isa.arm.table import RULES
from gdbext.isa.instruction import Flow, Instruction, Kind

__all__ = ["DIRECT", "ArmEncoding", "classify"]

ArmEncoding = Literal["arm", "narrow", "wide"]

KINDS = {"trap": Kind.TRAP, "privileged": Kind.PRIVILEGED, "invalid": Kind.INVALID}
DIRECT = ("b", "bl", "blx", "cbz", "cbnz")
NARROW_HINTS = ("nop", "yield", "wfe", "wfi", "sev", "sevl", "hint")
# The undefined instructions that Linux hooks in arch/arm/kernel/ptrace.c.
BREAKPOINTS = {"arm": "#(16|0x10)", "narrow": "#(0x)?1", "wide": "#(0x)?0"}
BREAKPOINT = "Linux takes this encoding for a breakpoint, and sends SIGTRAP instead of SIGILL"
UPPER_BANK = frozenset(f"d{number}" for number in range(16, 32))
SCALAR_UNITS = frozenset({"vfp", "vfpv3", "vfpv4", "armv8"})
NO_DESTINATION = re.compile(r"st|cm[np]|teq|tst|ldm")


def classify(
    form: ArmForm, encoding: ArmEncoding, text: str, data: bytes = b"", address: int | None = None
) -> Instruction:
    subject = f"{form.types} {form.operands}"
    rule = next(rule for rule in RULES[form.name] if rule.when.search(subject))
    kind, remark = KINDS.get(rule.kind, Kind.ORDINARY), rule.remark
    if form.name == "udf" and re.fullmatch(BREAKPOINTS[encoding], form.operands):
        remark = BREAKPOINT
    if form.sets_flags and form.operands.startswith("pc,"):
        kind, remark = Kind.PRIVILEGED, "it returns from an exception"
    reads, writes = accesses(form)
    needs = rule.needs
    if encoding != "arm" and kind is Kind.ORDINARY:
        needs = _in_thumb(form, encoding, frozenset() if rule.kind == "hint" else needs)
    if rule.needs <= SCALAR_UNITS and not UPPER_BANK.isdisjoint(reads + writes):
        needs |= {"vfpd32"}
    return Instruction(
        address,
        data,
        text,
        form.name,
        kind,
        needs,
        exact=rule.kind != "inexact",
        runs_as="nop" if rule.kind == "hint" and encoding == "arm" else None,
        remark=remark,
        reads=reads,
        writes=writes,
        flow=Flow.STOP if kind is Kind.TRAP else _flow(form),
        target=_target(form),
    )


def _in_thumb(form: ArmForm, encoding: ArmEncoding, needs: frozenset[str]) -> frozenset[str]:
    """Armv6K has no Thumb hints and, calls apart, no 32-bit Thumb. Every extension but `vfp` implies Thumb-2."""
    if "idiva" in needs:
        return frozenset({"idivt"})
    thumb2 = form.name not in ("bl", "blx") if encoding == "wide" else form.name in NARROW_HINTS
    return needs | {"armv7"} if thumb2 and needs <= {"vfp"} else needs


def _target(form: ArmForm) -> int | None:
    """binutils writes the address in hexadecimal without `0x`. With `#` it is an offset."""
    found = form.name in DIRECT and re.fullmatch(r"(?:r\d, )?((?:0x)?[0-9a-f]{1,16})", form.operands)
    return int(found[1], 16) & 0xFFFFFFFF if found else None


def _flow(form: ArmForm) -> Flow:
    if form.name in ("bl", "blx"):
        return Flow.CALL
    if form.name == "svc":
        return Flow.SYSCALL
    pops_pc = form.name.startswith(("pop", "ldm")) and "pc}" in form.operands
    sets_pc = form.operands.startswith("pc,") and not NO_DESTINATION.match(form.name)
    if not (pops_pc or sets_pc or form.name in (*DIRECT, "bx", "bxj", "tbb", "tbh")):
        return Flow.NEXT
    if form.condition not in ("", "al") or form.name in ("cbz", "cbnz"):
        return Flow.BRANCH
    returns = pops_pc or form.operands in ("lr", "pc, lr") or form.operands.startswith("pc, [sp]")
    return Flow.RETURN if returns else Flow.JUMP
