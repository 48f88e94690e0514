"""Live registers, across calls and returns. An address that is in no live one is not passed on, but only left there."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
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


class Liveness:
    def __init__(self, links: Links, code: Callable[[int], FunctionCode], spend: Callable[[int], None]) -> None:
        self._links, self._code, self._spend = links, code, spend
        self._tracer = tracer(links.layout.arch)

    def is_live(self, register: str, starts: Iterable[Point], unseen_code_reads: bool = True) -> bool:
        """Whether a path from one of them reads it before writing it."""
        pending: list[Point | None] = [*starts]
        seen = set(pending)
        for visited in count():
            if not pending:
                break
            self._spend(visited % _POINTS_PER_STEP == 0)
            if (point := pending.pop()) is None:
                if unseen_code_reads:
                    return True
                continue
            if len(seen) > _MOST_POINTS or (following := self._after(register, point)) is None:
                return True
            pending += (new := [onward for onward in following if onward not in seen])
            seen.update(new)
        return False

    def _after(self, register: str, point: Point) -> list[Point | None] | None:
        """Where its value gets to next, with None for code that is not seen. None if it is read here."""
        at, entry, returns = point
        if at is None:
            return [Point(returns[-1], entry, returns[:-1])] if returns else [*self._callers_of(register, entry)]
        layout, function = self._links.layout, self._links.census.function_at(at)
        if function is None or layout.is_stub(at) or layout.roots.get(at) is Root.RESOLVER:
            return [None] * self._is_argument(register)
        code = self._code(function)
        if (step := code.steps.get(at)) is None:
            return [None]
        meaning, flow = code.meaning(step), step.flow
        if Register(register) in meaning.parts():
            return None
        if register in meaning.writes or flow is Flow.STOP:
            return []
        goes_on = flow in (Flow.NEXT, Flow.SYSCALL) or meaning.taken is not None
        found: list[Point | None] = [Point(step.end, entry, returns)] * goes_on
        if flow is Flow.RETURN:
            found.append(Point(None, entry, returns))
        elif flow is Flow.CALL and code.is_retpoline(step):
            found.append(None)
        elif step.target is not None:
            inner = (*returns, step.end) if flow is Flow.CALL else returns
            found.append(Point(self._links.destination(step.target), entry, inner))
        elif flow is not Flow.NEXT and (flow is not Flow.CALL or self._is_argument(register)):
            found.append(None)
        return found

    def _is_argument(self, register: str) -> bool:
        return register in self._tracer.arguments or register in self._tracer.private_arguments

    def _callers_of(self, register: str, entry: int) -> Iterator[Point | None]:
        links = self._links
        if register not in self._tracer.results:
            return
        if not links.is_private(entry):
            yield None
        for code in map(self._code, sorted(filter(links.census.function_at, links.callers(entry)))):
            sites = [step for step in code.in_order if step.target and links.destination(step.target) == entry]
            if not sites or links.takes_address(code.start, entry) or len(links.entries(code.start)) > 1:
                yield None
            yield from (Point(site.end if site.flow is Flow.CALL else None, code.start) for site in sites)
