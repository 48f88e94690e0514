"""The summaries of a file's functions for one CPU, made on demand and within a budget."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping
from functools import cache, cached_property, lru_cache
from itertools import takewhile

from gdbext.cpu.answers import CpuAnswers
from gdbext.cpu.model import Cpu
from gdbext.isa import tracer
from gdbext.isa.instruction import Demand, Flow
from gdbext.isa.ir import ID_FLAG
from gdbext.isa.values import FRAME, Input, Value, symbol
from gdbext.scan.analysis.code import FunctionCode
from gdbext.scan.analysis.knowledge import Knowledge
from gdbext.scan.analysis.liveness import Liveness
from gdbext.scan.analysis.summary import ANYWHERE, EXITS, Context, Request, Summarising, Summary
from gdbext.scan.program.layout import Root
from gdbext.scan.program.links import Links
from gdbext.usage.blocks import NEVER_RETURNS

__all__ = ["Analysis", "OutOfBudget", "TooCostly"]

_DECODED_PER_STEP = 4
"""Decoding this many instructions costs as much as interpreting one."""
_FUNCTIONS_KEPT = 2048
_DEEPEST_RECURSION = 2
_SHARE = 15_000
_LARGEST_HELPER = 512
"""In bytes. Start-up code is followed into such a function even if nothing shows that it matters."""


_LARGEST_READER = 4096
"""Likewise where it is given an answer."""
_LARGEST_SETTER = 48
"""Likewise near a test of the CPU, whose outcome it may keep or fetch."""


class OutOfBudget(Exception):
    pass


class TooCostly(Exception):
    """One function has taken more than its part of the budget. It is left without a summary."""


class Analysis:
    def __init__(
        self,
        links: Links,
        cpu: Cpu,
        lacking: frozenset[Demand],
        blocked: frozenset[Demand],
        elsewhere: Mapping[str, Value],
        interpret: Callable[["Analysis", Request], Summarising],
    ) -> None:
        """The CPU cannot run the `lacking` instructions, and is not known to run the rest of the `blocked`."""
        self.links, self.layout, self.census = links, links.layout, links.census
        self.lacking, self.blocked, self._interpret = lacking, blocked, interpret
        self.tracer = tracer(self.layout.arch)
        self.knowledge = Knowledge(links, CpuAnswers(cpu), elsewhere)
        self.holders = self.census.blocked_by(blocked)
        """The functions that hold a blocked instruction."""
        self.trusted: set[int] = set()
        """Those that are the C run time's own business."""
        self.followed: set[int] = set()
        """Those whose callers need their summaries: they tell of the CPU, or lead to such an instruction."""
        self.consulting: set[int] = set()
        """Those that may have an answer at hand without being given one."""
        self.refuses = False
        """Some function ends the process after a test of the CPU."""
        self.set_late = False
        """A constructor that sets an answer comes after another that may read it."""
        self.results: dict[int, Value] = {}
        """Of the functions that return an answer."""
        self.setters: set[int] = set()
        """Those whose stores count only as part of their callers'."""
        self.routines: dict[int, int] = {}
        """By `pthread_once_t`, the first that it was seen with."""
        self.own_functions: dict[int, str] = {}
        """Those of the C library that the file itself holds."""
        self.faulting_imports: dict[str, int] = {}
        """The functions of other files that are sure to fault, with their slots."""
        self.start_up: list[int] = []
        """The constructors, `main` and the destructors, once they are run in order."""
        self._runs_early = cache(self._leads_from_entry)
        self.has_resolvers = Root.RESOLVER in self.layout.roots.values()
        self.total = 0
        """All that has been spent."""
        self.budget = self.allowance = 0
        """In instructions. While more than `allowance` is left, start-up code is followed into helpers."""
        self.most_for_one = 0
        self._too_costly: set[Request] = set()
        self.spent: Counter[int] = Counter()
        """On each function, in runs that were not short."""
        self.on_entry = {name: symbol(Input(name)) for name in self.tracer.registers if name != self.tracer.stack}
        self.on_entry[self.tracer.stack] = symbol(FRAME)
        self.on_entry[ID_FLAG] = Value(0)
        self.code = lru_cache(_FUNCTIONS_KEPT)(self._code)
        self.never_returns = cache(self._never_returns)
        self.is_live = Liveness(links, self.code, self.spend).is_live
        self._summaries: dict[Request, Summary] = {}
        self._running: dict[Request, None] = {}
        """In the order of their calls."""
        self._depth: Counter[int] = Counter()
        self._recursive: set[int] = set()
        self._provisional: set[Request] = set()
        self._cut_short: set[Request] = set()
        """Those that met a recursion from within, and may do better when asked for on their own."""

    def specialises(self, entry: int, context: Context, general: Summary) -> bool:
        """A function that has had its share of the budget keeps to the summary that holds in any context."""
        if entry in self.consulting or any(value.marks for _, value in context.inputs) or context.pristine:
            return self.spent[entry] < _SHARE
        leads_on = general.faults or general.questions or not self.followed.isdisjoint(general.uses | general.returned)
        return self.spent[entry] < (_SHARE // 3 if leads_on or general.assumed else 1)

    def spend(self, steps: int) -> None:
        self.budget, self.total = self.budget - steps, self.total + steps
        if self.budget < 0:
            raise OutOfBudget

    def follows(self, function: int, context: Context, near_test: bool, given_answer: bool) -> bool:
        curious = (context.pristine or context.certain) and self.budget > self.allowance
        largest = _LARGEST_READER if given_answer else _LARGEST_HELPER if curious else _LARGEST_SETTER * near_test
        return function in self.followed or self.census.end_of(function) - function <= largest

    def is_dispatcher(self, entry: int) -> bool:
        return self.census.function_at(entry) in self._dispatchers

    def is_set_early(self, address: int, size: int) -> bool:
        links = self.links
        if self.knowledge.is_constant(address, size):
            return False
        if self.layout.imports:
            return self.has_resolvers and any(map(self._runs_early, links.writers(address, size)))
        start = links.object_start(address) or address
        start = address if self.layout.is_constant(start) else start
        users = links.writers(address, size) | links.takers(start)
        return links.is_pointed_at(start) or any(map(self._runs_early, users))

    def _leads_from_entry(self, function: int) -> bool:
        """Other than through the functions in `start_up`. The loader runs resolvers first too."""
        pending, seen = [function], {function, *self.start_up}
        while pending and function not in self.start_up:
            if pending[-1] in self.layout.roots:
                return True
            callers = self.links.referrers(pending.pop()) - seen
            seen |= callers
            pending += callers
        return False

    @cached_property
    def exiting(self) -> set[int]:
        return self.links.calling(EXITS.fullmatch)

    @cached_property
    def catching(self) -> set[int]:
        return self.links.calling("__cxa_begin_catch".__eq__)

    @cached_property
    def _dispatchers(self) -> set[int]:
        return self.holders.union(*map(self.links.referrers, self.holders))

    def known(self, entry: int, context: Context = ANYWHERE) -> Summary | None:
        """The summary, if one is at hand and agrees with all that has been learnt since."""
        found, knowledge = self._summaries.get(Request(entry, context)), self.knowledge
        if found is None or not self.followed.isdisjoint(found.skipped):
            return None
        if found.epoch != knowledge.epoch:
            if any(knowledge.changed[key] > found.epoch for key in found.reads & knowledge.changed.keys()):
                return None
            found.epoch = knowledge.epoch
        return found

    def forget(self, stale: Callable[[Request, Summary], bool]) -> None:
        self._summaries = {request: found for request, found in self._summaries.items() if not stale(request, found)}

    def summary(self, entry: int, context: Context = ANYWHERE) -> Summary | None:
        """None in a recursion, for a function that is too costly, or for an address that is in no function."""
        if (request := Request(entry, context)) in self._cut_short:
            self._cut_short.remove(request)
            self._summaries.pop(request, None)
        return self.drive(self._one(request))

    def _one(self, request: Request) -> Generator[Request, Summary | None, Summary | None]:
        return (yield request)

    def drive(self, first: Generator[Request, Summary | None, Summary | None]) -> Summary | None:
        """Runs an interpreter, and those of the calls that it follows, on a stack that is not Python's."""
        stack: list[tuple[Request | None, Generator[Request, Summary | None, Summary | None]]] = [(None, first)]
        answer: Summary | None = None
        try:
            while stack:
                try:
                    request = stack[-1][1].send(answer)
                except StopIteration as done:
                    finished, answer = stack.pop()[0], done.value
                    if finished and answer:
                        self._finish(finished, answer)
                    continue
                except TooCostly:
                    finished, answer = stack.pop()[0], None
                    if finished:
                        self._too_costly.add(finished)
                        self._finish(finished, None)
                    continue
                answer, caller = self.known(*request), stack[-1][0]
                if answer is not None or request in self._too_costly or self.census.function_at(request.entry) is None:
                    continue
                if request not in self._running and self._depth[request.entry] < _DEEPEST_RECURSION:
                    self._running[request] = None
                    self._depth[request.entry] += 1
                    stack.append((request, self._interpret(self, request)))
                    continue
                self._recursive.add(request.entry)
                if caller and len(stack) > 2:
                    self._cut_short.add(caller)
        finally:
            for unfinished in filter(None, (request for request, _ in stack)):
                self._finish(unfinished, None)
        return answer

    def _finish(self, request: Request, found: Summary | None) -> None:
        del self._running[request]
        self._depth[request.entry] -= 1
        if found and request.entry in self._recursive:  # what was done with the inner call's result was not seen
            found.uses |= found.returned
        if found and request not in self._provisional:
            self._summaries[request] = found
        self._provisional.discard(request)

    def recurs(self, request: Request) -> bool:
        """Whether this very call is being summarised, so that it adds no fault by induction.

        That holds only as part of that summary, so those of the functions in between are not kept.
        """
        if request not in self._running:
            return False
        self._provisional.update(takewhile(request.__ne__, reversed(self._running)))
        return True

    def _code(self, function: int) -> FunctionCode:
        self.spend((self.census.end_of(function) - function) // (4 * _DECODED_PER_STEP))
        return FunctionCode(self.links, function)

    def _never_returns(self, address: int) -> bool:
        """Whether a function has no instruction by which it could."""
        links, function = self.links, self.links.destination(address)
        if name := self.layout.imports.get(function):
            return bool(NEVER_RETURNS.fullmatch(name))
        if (
            self.census.function_at(function) != function
            or self.census.end_of(function) - function > 2 * _LARGEST_HELPER
        ):
            return False
        steps, inside = links.steps_of(function), range(function, self.census.end_of(function))
        self.spend(len(steps) // _DECODED_PER_STEP)
        leaving = (
            step.flow is Flow.RETURN or (step.flow in (Flow.JUMP, Flow.BRANCH) and (step.target or -1) not in inside)
            for step in steps
        )
        return bool(steps) and not any(leaving) and any(step.flow in (Flow.CALL, Flow.STOP) for step in steps[-3:])
