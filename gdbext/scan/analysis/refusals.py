"""Tests of the CPU that do not choose, but exit, throw or start another program; and probes that catch the SIGILL."""

import re
import signal

from gdbext.isa.instruction import Flow
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.origins import TESTED
from gdbext.scan.analysis.trace import Site, Trace
from gdbext.scan.program.layout import Root

__all__ = ["after_refusal", "refuses_at_start"]

_MAY_END = re.compile(
    r"f?exec[lv]\w*|raise|kill|error|_?[eE]xit|quick_exit|abort|v?errx?|__cxa_throw|_?(?:sig)?longjmp"
)
_SETS_HANDLER = re.compile(r"(?:__)?(?:sigaction|(?:sysv_|bsd_)?signal)")
_DEPTH = 2
_LARGEST_CALLER = 400


def refuses_at_start(checks: Checks) -> bool:
    """Whether a constructor may end the program before anything else runs."""
    constructors = (start for start, root in checks.layout.roots.items() if root is Root.CONSTRUCTOR)
    return any(_refuses(checks, start, 0) for start in constructors if start in checks.consulting)


def after_refusal(checks: Checks, traced: Trace) -> set[int]:
    """The addresses of the instructions that come after a call which may refuse, or which sets a SIGILL handler."""
    spans, closed, seen = traced.blocks.spans, set[int](), set[int]()
    decided = traced.decided_by(TESTED)
    for site in (site for site in traced.sites if site.arguments is not None):
        refuses = site.block in decided and _may_end(checks, site, _DEPTH)
        if refuses and site.step.flow is not Flow.CALL:  # into a cold part, which may come back anywhere
            return {step.address for step in traced.steps}
        if (
            site.step.flow is Flow.CALL
            and site.step.address not in closed
            and (refuses or _is_refusal(checks, site, _DEPTH))
        ):
            steps = [step for n in spans[site.block] if (step := traced.steps[n]).address > site.step.address]
            pending = list(traced.blocks.successors[site.block])
            while pending:
                if (block := pending.pop()) not in seen:
                    seen.add(block)
                    steps += traced.steps[spans[block].start : spans[block].stop]
                    pending += traced.blocks.successors[block]
            closed.update(step.address for step in steps)
    return closed


def _is_refusal(checks: Checks, site: Site, depth: int) -> bool:
    if site.arguments is None:
        return False
    if name := checks.links.import_at(site.address):
        return site.arguments[0][1] == signal.SIGILL and bool(_SETS_HANDLER.fullmatch(name))
    return checks.any and _refuses(checks, checks.links.destination(site.address), depth)


def _refuses(checks: Checks, function: int, depth: int) -> bool:
    if checks.census.function_at(function) != function:
        return False
    small = checks.census.end_of(function) - function <= _LARGEST_CALLER
    traced = checks.trace(function) if function in checks.consulting or (small and depth) else None
    if traced is None:
        return False
    decided = traced.decided_by(TESTED)
    if decided & traced.blocks.fatal or any(s.block in decided and _may_end(checks, s, _DEPTH) for s in traced.sites):
        return True
    return bool(depth) and any(_is_refusal(checks, site, depth - 1) for site in traced.sites)


def _may_end(checks: Checks, site: Site, depth: int) -> bool:
    if site.arguments is None:
        return False
    if name := checks.links.import_at(site.address):
        return bool(_MAY_END.fullmatch(name))
    function = checks.census.function_at(checks.links.destination(site.address))
    traced = None if function is None or function in checks.census.uses else checks.trace(function)
    if traced is None:
        return False
    # A static program's own `exit` has no name, but it has no way back either.
    returns = traced.steps[-1].flow is Flow.JUMP or any(step.flow is Flow.RETURN for step in traced.steps)
    return not returns or (bool(depth) and any(_may_end(checks, inner, depth - 1) for inner in traced.sites))
