"""AArch64's checks on branches and returns. They fault on ordinary instructions, because the CPU has the feature."""

import re

from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict

__all__ = ["branch_target", "pointer_authentication"]

_BTYPE = 0b11 << 10  # in PSTATE: the kind of indirect branch that has just been taken
_AUTHENTICATES = re.compile(r"aut[id][a-z0-9]+|(e?ret|br|blr|ldr)a[ab]z?")


def branch_target(case: Case) -> Finding | None:
    crash = case.crash
    if crash.arch != "aarch64" or not crash.registers.get("cpsr", 0) & _BTYPE or not _may_have(case, "bti"):
        return None
    return Finding(
        Verdict.CONTROL_FLOW_CHECK,
        case.headline(f"an indirect branch landed in {case.subject} where no bti instruction allows it"),
        [
            "If this is the start of a function, it was built without BTI in a file that claims it: start assembly "
            "functions with `bti c`, and compile everything with `-mbranch-protection=standard`, or nothing. "
            "Do not link with `-z force-bti`.",
            "Otherwise a function pointer is corrupt, and the check has caught it: `backtrace` shows the caller.",
        ],
    )


def pointer_authentication(case: Case) -> Finding | None:
    if case.crash.arch != "aarch64" or case.crash.asked or not _AUTHENTICATES.fullmatch(case.mnemonic):
        return None
    # Those that are no hints also fault on a CPU without the feature.
    hint = case.instruction is not None and case.instruction.runs_as
    if not _may_have(case, "paca") or (case.support.unknown and not hint):
        return None
    return Finding(
        Verdict.CONTROL_FLOW_CHECK,
        case.headline(f"pointer authentication failed in {case.subject}: the pointer was changed after it was signed"),
        [
            "Look for what overwrote the return address or pointer: `-fsanitize=address` finds most overruns.",
            "Code that switches or copies stacks (coroutines, an old unwinder) must sign pointers again. "
            "Update it, or build it with `-mbranch-protection=none`.",
        ],
    )


def _may_have(case: Case, name: str) -> bool:
    return case.crash.cpu is None or case.crash.cpu.has(name) is not False
