"""Live registers, across calls and returns. An address that is in no live one is not passed on, but only left there."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from typing import NamedTuple

from gdbext.isa import tracer
from gdbext.isa.instruction import Flow
from gdbext.isa.ir import Register
from gdbext.scan.analysis.code import FunctionCode
from gdbext.scan.program.layout import Root
from gdbext.scan.program.links import Links

__all__ = ["Liveness", "Point"]

_POINTS_PER_STEP = 4
_MOST_POINTS = 20_000
"""After so many, as in a recursion, the register counts as live."""


class Point(NamedTuple):
    address: int | None
    """None where the function returns."""
    entry: int
    """Of the outermost function, whose callers are not known."""
    returns: tuple[int, ...] = ()
    """Where the calls since then return to."""


class _End(Enum):
    READ = "an instruction reads it"
    UNSEEN = "it goes to code that is not known"


class Liveness:
    def __init__(self, links: Links, code: Callable[[int], FunctionCode], spend: Callable[[int], None]) -> None:
        self._links, self._code, self._spend = links, code, spend
        self._tracer = tracer(links.layout.arch)
        self.is_live = cache(self._is_live)

    def _is_live(self, register: str, starts: tuple[Point, ...], unseen_code_reads: bool = True) -> bool:
        """Whether a path from one of them reads it before writing it."""
        pending, seen = list(starts), set(starts)
        while pending:
            for onward in self._after(register, pending.pop()):
                if onward is _End.READ or (onward is _End.UNSEEN and unseen_code_reads) or len(seen) > _MOST_POINTS:
                    return True
                if isinstance(onward, Point) and onward not in seen:
                    seen.add(onward)
                    pending.append(onward)
                    self._spend(len(seen) % _POINTS_PER_STEP == 0)
        return False

    def _after(self, register: str, point: Point) -> Iterator[Point | _End]:
        """Where its value gets to next."""
        (at, entry, returns), links = point, self._links
        if at is None:
            yield from [Point(returns[-1], entry, returns[:-1])] if returns else self._callers_of(register, entry)
            return
        function = links.census.function_at(at)
        if function is None or links.layout.is_stub(at) or links.layout.roots.get(at) is Root.RESOLVER:
            yield from [_End.UNSEEN] * self._is_argument(register)
            return
        code = self._code(function)
        if (step := code.steps.get(at)) is None:
            yield _End.UNSEEN
            return
        meaning, flow = code.meaning(step), step.flow
        if Register(register) in meaning.parts():
            yield _End.READ
        if register in meaning.writes or flow is Flow.STOP:
            return
        if flow in (Flow.NEXT, Flow.SYSCALL) or meaning.taken is not None:
            yield Point(step.end, entry, returns)
        if flow is Flow.RETURN:
            yield Point(None, entry, returns)
        elif flow is Flow.CALL and code.is_retpoline(step):
            yield _End.UNSEEN
        elif step.target is not None:
            yield Point(links.destination(step.target), entry, (*returns, step.end) if flow is Flow.CALL else returns)
        elif flow is not Flow.NEXT and (flow is not Flow.CALL or self._is_argument(register)):
            yield _End.UNSEEN  # an indirect jump or call, or a system call

    def _is_argument(self, register: str) -> bool:
        return register in self._tracer.arguments or register in self._tracer.private_arguments

    def _callers_of(self, register: str, entry: int) -> Iterator[Point | _End]:
        links = self._links
        if register not in self._tracer.results:
            return
        if not links.is_private(entry):
            yield _End.UNSEEN
        own = links.census.function_at(entry) or 0
        callers = links.callers(entry).union([own] * (entry in links.called_by(own)))
        for code in map(self._code, sorted(filter(links.census.function_at, callers))):
            sites = [step for step in code.in_order if step.target and links.destination(step.target) == entry]
            if not sites or links.takes_address(code.start, entry) or len(links.entries(code.start)) > 1:
                yield _End.UNSEEN
            yield from (Point(site.end if site.flow is Flow.CALL else None, code.start) for site in sites)
