"""AArch64's checks on branches and returns. They fault on ordinary instructions, because the CPU has the feature."""

from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict
from gdbext.evidence.platforms import platform

__all__ = ["branch_target", "pointer_authentication"]


def branch_target(case: Case) -> Finding | None:
    unmarked = case.instruction and platform(case.arch).lacks_landing_pad(case.instruction, case.crash.registers)
    if not unmarked or not _may_have(case, "bti"):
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
    if case.crash.asked or case.instruction is None or not platform(case.arch).authenticates(case.instruction):
        return None
    # Those that are no hints also fault on a CPU without the feature.
    if not _may_have(case, "paca") or (case.support.unknown and not case.instruction.runs_as):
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
