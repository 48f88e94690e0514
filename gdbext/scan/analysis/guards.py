"""The answer for one file and one CPU: can an instruction that would fault be reached, and must it be?"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from gdbext.cpu.model import Cpu
from gdbext.isa.instruction import Demand
from gdbext.isa.tracing import Step
from gdbext.isa.values import MASK, Value
from gdbext.scan.analysis.interpreter import interpret
from gdbext.scan.analysis.program import Analysis, OutOfBudget
from gdbext.scan.analysis.propagation import Propagation
from gdbext.scan.analysis.reachability import Reached, Slice
from gdbext.scan.analysis.run_time import gos_holders, trusted_holders
from gdbext.scan.analysis.startup import main_of, run_in_order, start_up_code
from gdbext.scan.analysis.summary import Context, Edge, Summary
from gdbext.scan.analysis.whole import WholeBuild
from gdbext.scan.program.layout import Root
from gdbext.scan.program.links import Links
from gdbext.usage.cpu_checks import CPU_FILES, CPU_IMPORTS
from gdbext.usage.spread import Spread

__all__ = ["BUDGET", "GuardResult", "Guards", "Safety", "Way"]

BUDGET = 450_000
"""In instructions interpreted. It is the one limit of the analysis, and does not depend on the machine."""
_FOR_START_UP, _FOR_ONE_EXPORT = 8, 100
"""The parts of the budget that are added for each pass forwards from the entries."""
_FOR_ONE_FUNCTION = 4
"""The part that one function may take. Rust inlines much into one."""
_MANY_HOLDERS = 5000
"""With more, start-up code is tried first, since that mostly settles it at a fraction of the cost."""


class Safety(Enum):
    NOTHING_LACKS = "nothing-missing"
    DISPATCHED = "dispatched"
    """None can be reached, but through exports that leave the test to their callers."""
    REACHED = "reached"
    WHOLE = "whole"
    EXPORTED = "exported"
    """Only exports lead to one, and their callers are not known to test."""
    WRONG_TEST = "wrong-test"
    """One may be reached past a test that lets this CPU through."""
    UNCLEAR = "unclear"


class Way(NamedTuple):
    functions: tuple[int, ...]
    step: Step
    """In the last of them."""
    unresolved: Edge | None = None
    """Where the analysis last lost track on the way, if it did."""
    tested: bool = False
    """A test of the CPU goes this way."""


@dataclass(frozen=True)
class GuardResult:
    state: Safety
    way: Way | None = None
    spread: Spread | None = None
    """Where it shows that the whole file was built so."""
    untested: frozenset[int] = frozenset()
    """The functions that hold such an instruction, and are not shown to be guarded."""
    exports: frozenset[int] = frozenset()
    """Those that lead to one with no test of their own."""
    starts_safely: bool = True
    """Only exports lead to one."""
    complete: bool = True
    """The budget lasted."""
    refuses: bool = False
    """It ends the process as it starts, after a test of the CPU."""


class Guards:
    def __init__(
        self,
        links: Links,
        cpu: Cpu,
        lacking: frozenset[Demand],
        blocked: frozenset[Demand],
        elsewhere: Mapping[str, Value],
        budget: int,
    ) -> None:
        self.links, self.layout, self.census = links, links.layout, links.census
        self.program, self._budget = Analysis(links, cpu, lacking, blocked, elsewhere, interpret), budget
        self.program.most_for_one = BUDGET // _FOR_ONE_FUNCTION
        self._slice, self._whole = Slice(self.program), WholeBuild(links, lacking)
        self.program.trusted = gos_holders(self.program, cpu)

    @cached_property
    def tests_cpu(self) -> bool:
        layout, links = self.layout, self.links
        imported = not CPU_IMPORTS.union(self.program.knowledge.elsewhere).isdisjoint(layout.imports.values())
        if self.census.askers or imported or self.program.has_resolvers:
            return True
        return any(links.mentioning(at, at + 1) for name in CPU_FILES for at in links.places_of(name))

    @cached_property
    def answers(self) -> dict[int, Value] | None:
        """Propagates them, and gives the exports' results. None if the budget ran out, and nothing can be relied on."""
        program = self.program
        program.budget, program.allowance = self._budget, 0
        with suppress(OutOfBudget):
            if self.census.indexed:
                Propagation(program).run()
                program.trusted |= trusted_holders(program)
                return {start: value for start, value in program.results.items() if start in self.layout.exports}
        program.knowledge.clear()
        program.forget(lambda *_: True)
        return None

    @cached_property
    def result(self) -> GuardResult:
        program, layout, found = self.program, self.layout, self._slice
        if not program.holders:
            return GuardResult(Safety.NOTHING_LACKS)
        if program.holders <= program.trusted:
            return GuardResult(Safety.DISPATCHED)
        untested = frozenset(program.holders - program.trusted)
        program.followed |= untested
        unknown = GuardResult(Safety.UNCLEAR, untested=untested, complete=False, starts_safely=False)
        if len(program.holders) > _MANY_HOLDERS and (judged := self._judged(unknown)).state is Safety.REACHED:
            return judged
        if self.answers is None:
            return self._judged(unknown)
        program.forget(lambda _, summary: not program.trusted.isdisjoint(summary.faults))
        found.grow(program.holders - program.trusted)
        # Assumption: in a file that tests the CPU or exports such code, a function that nothing names is dead.
        unnamed = set() if self.tests_cpu or layout.exports & found.exposed else found.named_by_nothing()
        roots = [*filter(found.leads_anywhere, layout.roots), *sorted(found.unfollowed | found.loose | unnamed)]
        exports = list(filter(found.leads_anywhere, sorted(layout.exports - layout.roots.keys())))
        program.budget = self._budget // _FOR_START_UP
        duties = self._callers_duties(exports) - layout.interposed
        inner = found.reached_from(roots, exactly=True)
        outer = found.reached_from((start for start in exports if start not in duties), exactly=True)
        rest = found.reached_from(() if self.layout.is_module else sorted(duties), exactly=False)
        inner |= found.reached_from(found.unexplained_tables(), exactly=False)
        way = next((self._way(*first) for first in (inner or outer).items()), None)
        state = Safety.UNCLEAR if inner else Safety.EXPORTED if outer else Safety.DISPATCHED
        result = GuardResult(
            Safety.WRONG_TEST if way and way.tested else state,
            way,
            untested=frozenset([*inner, *outer, *rest]),
            exports=frozenset(found.leading_to_faults().union(duties).intersection(exports)),
            starts_safely=not inner,
            complete=not found.unfollowed,
        )
        return self._judged(result, kernels=found.kernels().difference(inner, outer) if rest else ())

    def _judged(self, result: GuardResult, kernels: Collection[int] = ()) -> GuardResult:
        """With the evidence that it must fault, if there is any."""
        program, unguarded = self.program, result.untested.difference(kernels)
        spread = self._whole.spread(self.tests_cpu) if 2 * len(unguarded) >= len(program.holders) else None
        start = self._certain(None) if not result.starts_safely or program.refuses or program.set_late else None
        if start and (way := self._certain_way(start)):
            untested = result.untested | {way.functions[-1]}
            return replace(result, state=Safety.REACHED, way=way, spread=spread, untested=untested)
        if start and start.refuses and start.end is None:
            return replace(result, state=Safety.UNCLEAR, refuses=True)
        if self._whole.is_whole(spread, result.exports, self.tests_cpu, self._way_from):
            return replace(result, state=Safety.WHOLE, way=None, spread=spread)
        return result

    def _callers_duties(self, exports: list[int]) -> set[int]:
        """Assumption: in a file that tests the CPU, whoever calls a kernel by its name has tested too.

        A kernel is an export that the file's own tests pass over, or that faults on every path on which it does more
        than check its arguments. Nothing calls the exports of a Python module.
        """
        if not self.tests_cpu or not self._is_library():
            return set()
        if self.layout.is_module:
            return set(exports)
        duties = self._slice.kernels().intersection(exports)
        self.program.allowance = self.program.budget
        with suppress(OutOfBudget):
            duties.update(start for start in exports if start not in duties and self._always_faults(start))
        return duties if any(map(self.census.function_at, self.layout.exports - duties)) else set()

    def _is_library(self) -> bool:
        """A program exports only what its libraries call back. glibc has an entry point too, but starts no `main`."""
        return bool(self.layout.fixups) or "__libc_start_main" not in self.layout.imports.values()

    def _always_faults(self, export: int) -> bool:
        found = self.program.summary(export, Context(certain=True))
        general = self.program.known(export)  # it may test the CPU too late
        if found is None or not found.faults or found.consults or (general and general.decides):
            return False
        if found.end is None or (export in found.faults and not found.busy):
            return True
        return found.end[self.program.tracer.results[0]].number in (MASK, MASK >> 32)  # it only returns an error

    def _certain(self, export: int | None) -> Summary | None:
        """Of an export, or else of start-up code."""
        program = self.program
        program.budget = self._budget // (_FOR_START_UP if export is None else _FOR_ONE_EXPORT)
        program.allowance = program.budget // 2 if export is None else program.budget
        with suppress(OutOfBudget):
            if export is not None:
                return run_in_order(program, [export], pristine=False)
            program.start_up = start_up_code(program)
            return run_in_order(program, program.start_up, pristine=True)
        return None

    def _certain_way(self, found: Summary | None) -> Way | None:
        ways = (self._way_of_run(holder, edge) for holder, edge in _certain_faults(found))
        return next((way for way in ways if way.step.demand in self.program.lacking), None)

    def certain_way_from(self, export: int) -> Way | None:
        return self._way_from(export) if export in self.result.exports else None

    def _way_from(self, export: int) -> Way | None:
        return self._certain_way(self._certain(export))

    def certain_call_of(self, imports: Collection[str]) -> tuple[Way, str] | None:
        """Where start-up code is sure to call one of them."""
        program = self.program
        if self.answers is None:
            return None
        program.faulting_imports = {name: slot for slot, name in self.layout.imports.items() if name in imports}
        program.followed.update(*(self.links.users(slot, slot + 1) for slot in program.faulting_imports.values()))
        program.forget(lambda request, _: request.context.certain)
        for slot, edge in _certain_faults(self._certain(None)):
            if slot in self.layout.imports:
                return self._way_of_run(self.census.function_at(edge.site) or 0, edge), self.layout.imports[slot]
        return None

    def _way_of_run(self, holder: int, edge: Edge) -> Way:
        """With the entry point, where it starts at the `main` that this hands on."""
        way = self._way(holder, ((-1, edge),))
        entries = (start for start, root in self.layout.roots.items() if root is Root.ENTRY)
        self.program.budget, first = self._budget // _FOR_START_UP, []
        with suppress(OutOfBudget):
            first = [start for start in entries if start != way.functions[0] == main_of(self.program, start)]
        return way._replace(functions=(*first, *way.functions), unresolved=None)

    def _way(self, holder: int, reached: Reached) -> Way:
        edges, steps = [edge for _, edge in reached], self.links.steps_of(holder)
        nodes = (function for node, edge in reached for function in (node, *edge.calls))
        functions = dict.fromkeys(at for at in map(self.census.function_at, nodes) if at not in (None, holder))
        at_site = (step for step in steps if step.address == edges[-1].site)
        step = next(at_site, None) or next((step for step in steps if step.demand in self.program.blocked), steps[0])
        lost = (edge for edge in reversed(edges) if edge.site and (edge.escapes or edge.doubt))
        tested = any(edge.tested for edge in edges)
        return Way((*(at or 0 for at in functions), holder), step, next(lost, None), tested)


def _certain_faults(found: Summary | None) -> Iterable[tuple[int, Edge]]:
    return () if found is None or found.end is not None or found.leaves or found.exits else found.faults.items()
