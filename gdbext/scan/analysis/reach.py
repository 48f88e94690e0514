"""Forwards from where code starts: a way to a faulting instruction on which nothing could be a test of the CPU."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gdbext.isa.instruction import Demand
from gdbext.isa.tracing import Step
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.origins import ARGUMENTS, DATA, FOREIGN, MARKS, TESTED
from gdbext.scan.analysis.refusals import after_refusal, refuses_at_start
from gdbext.scan.analysis.trace import Trace, Value
from gdbext.scan.program.layout import Root
from gdbext.usage.kinds import compiled

__all__ = ["Way", "find_way"]

_RUNS_ITS_ARGUMENT = re.compile(
    r"pthread_(?:once|create)|call_once|thrd_create|GOMP_parallel\w*|__kmpc_fork_call|qsort|__cxa_atexit"
)
_MAIN_ARGUMENTS = ((0, None), (FOREIGN, None))
"""An option may be how a user opts in."""
_MODES = range(4)
_LARGEST_WRAPPER = 16
"""In instructions. Rust's `main` only hands the real one to its run time."""


class Way(NamedTuple):
    functions: tuple[int, ...]
    step: Step
    """In the last of them."""
    imported: str | None = None
    """The function of another file that the step calls."""


def find_way(
    checks: Checks,
    starts: Iterable[int],
    blocked: Collection[Demand],
    imports: Collection[str] = (),
    within: Collection[int] | None = None,
    arguments_tell: bool = False,
) -> Way | None:
    """The shortest, to one of the `blocked` instructions or a call of one of the `imports`.

    `arguments_tell` says that the `starts` may be passed what the CPU has.
    """
    layout, census = checks.layout, checks.census
    if refuses_at_start(checks):
        return None
    doubts = TESTED | FOREIGN | DATA * checks.may_ask
    seen = set(starts := [start for start in starts if census.function_at(start) == start])
    pending = deque[tuple[tuple[int, ...], int]](
        ((start,), doubts | sum(ARGUMENTS) * arguments_tell) for start in starts if within is None or start in within
    )
    while pending:
        path, doubtful = pending.popleft()
        traced = checks.trace(path[-1])
        if traced is None:
            continue
        closed = after_refusal(checks, traced)
        open_blocks = _undecided(traced, doubtful)
        if path[-1] in census.uses:
            # No compiler puts new instructions into a function for the baseline, so a test would be in its caller.
            whole = not checks.any and all(map(compiled, census.uses[path[-1]]))
            for block in sorted(_undecided(traced, doubtful & ~DATA) if whole else open_blocks):
                steps = (traced.steps[number] for number in traced.blocks.spans[block])
                if step := next(
                    (step for step in steps if step.demand in blocked and step.address not in closed), None
                ):
                    return Way(path, step)
        for step, callee, arguments in _callees(checks, path, traced, open_blocks):
            if step.address in closed:
                continue
            if (name := layout.imports.get(callee)) in imports:
                return Way(path, step, name)
            if callee not in seen and census.function_at(callee) == callee and (within is None or callee in within):
                seen.add(callee)
                # A small constant is often a mode, and decides the branches on it in a way that is not followed.
                given = zip(ARGUMENTS, arguments, strict=False)
                passed = sum(bit for bit, (origins, number) in given if origins & doubtful or number in _MODES)
                pending.append(((*path, callee), doubts | passed))
    return None


def _undecided(traced: Trace, doubts: int) -> set[int]:
    return set(traced.blocks.reached_from_start()) - traced.decided_by(doubts)


def _callees(
    checks: Checks, path: tuple[int, ...], traced: Trace, blocks: set[int]
) -> Iterator[tuple[Step, int, tuple[Value, ...]]]:
    """Also the functions that it hands to something that is sure to run them."""
    layout = checks.layout
    tiny = len(traced.steps) <= _LARGEST_WRAPPER and len(traced.blocks.spans) == 1
    picks = any(origins & (TESTED | FOREIGN | DATA) and origins & MARKS for origins in traced.choices)
    hands_over = layout.roots.get(path[0]) is Root.ENTRY and (len(path) == 1 or (len(path) == 2 and tiny and not picks))
    for site in traced.sites:
        if site.block not in blocks:
            continue
        if site.arguments is not None:
            yield site.step, checks.links.destination(site.address), site.arguments
            if _RUNS_ITS_ARGUMENT.fullmatch(checks.links.import_at(site.address) or ""):
                handed = (number for origins, number in site.arguments[:4] if number and not origins & ~MARKS)
                yield from ((site.step, number, ()) for number in handed)
        elif hands_over:
            # A test may have replaced what a variable starts with.
            trusted = layout.is_fixed(site.address) or not checks.may_ask or len(path) == 1
            callee = layout.pointers.get(site.address, site.address) if trusted else site.address
            yield site.step, callee, _MAIN_ARGUMENTS
