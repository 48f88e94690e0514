"""Instructions whose purpose is to raise SIGILL."""

from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict
from gdbext.isa.instruction import Kind

__all__ = ["deliberate_trap"]


def deliberate_trap(case: Case) -> Finding | None:
    if case.instruction is None or case.instruction.kind is not Kind.TRAP:
        return None
    return Finding(
        Verdict.DELIBERATE_TRAP,
        case.headline(
            f"{case.subject} stopped itself with {case.mnemonic}, a deliberate trap; the CPU is not at fault"
        ),
        ["Read the code at this place, and what the program printed before it died."],
    )
