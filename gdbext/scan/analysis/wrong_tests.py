"""Tests that pass on a CPU which cannot run what they guard, as when code asks for AVX and then uses AVX2."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from gdbext.isa.instruction import Demand
from gdbext.isa.machine import MachineState
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.exposure import Exposure, Guard, expose
from gdbext.scan.analysis.origins import ANSWER
from gdbext.scan.analysis.reach import Way
from gdbext.scan.analysis.rehearsal import Course, Rehearsal
from gdbext.scan.analysis.risks import Risk, avoids
from gdbext.scan.program.layout import Root

__all__ = ["way_past_test"]

_MOST_ROUNDS, _CALLS_FOLLOWED = 8, 3


def way_past_test(rehearsal: Rehearsal, exposure: Exposure, lacking: frozenset[Demand]) -> Way | None:
    """From a function whose test lets the CPU through, and that no other test guards, to a `lacking` instruction."""
    checks, wrong, tried = rehearsal.checks, dict[int, Way](), set[int]()
    for _ in range(_MOST_ROUNDS):
        judge, known = _Judge(rehearsal, exposure, lacking), len(wrong)
        for function in sorted(exposure.guards.keys() - tried, key=lambda f: (checks.census.end_of(f) - f, f)):
            tried.add(function)
            if function not in exposure.exposed and (way := judge.way_from(function)):
                wrong[function] = way
        if len(wrong) == known:
            break
        exposure = expose(checks, exposure.blocked, failing=wrong)
        if unguarded := wrong.keys() & exposure.below(exposure.loose - exposure.unfollowed | exposure.exports):
            return wrong[min(unguarded)]
    return None


class _Judge:
    def __init__(self, rehearsal: Rehearsal, exposure: Exposure, lacking: frozenset[Demand]) -> None:
        self._rehearsal, self._exposure, self._lacking = rehearsal, exposure, lacking
        self._checks: Checks = rehearsal.checks
        self._layout, self._census = self._checks.layout, self._checks.census
        rehearsal.watched = exposure.exposed

    def way_from(self, function: int) -> Way | None:
        guard = self._exposure.guards[function]
        resolves = self._layout.roots.get(function) is Root.RESOLVER
        tests = any(origins & ANSWER for origins in (*guard.traced.branches.values(), *guard.traced.choices))
        if not (tests or resolves) or self._rehearsal.budget <= 0:
            return None
        # What it does with an address shows only at its end.
        picks = resolves or not all(risk.runs for risk in guard.risks)
        within = None if picks else guard.traced.blocks.leading_to(risk.block for risk in guard.risks)
        if (course := self._rehearsal.course_of(function, within=within)) is None:
            return None
        traced = replace(guard.traced, blocks=guard.traced.blocks.along(course.ways))
        risks = [risk for risk in guard.risks if risk.runs and risk.block in traced.blocks.rank]
        risks += (Risk(block, 0, node) for block, node in self._picked(guard, course, resolves) if node != function)
        risks = [risk for risk in risks if self._way(function, risk, guard)]
        if not avoids(traced, risks, guard.tests):
            cleared = {node for node, machine in course.entered.items() if self._turns_away(node, machine.copy())}
            risks = [risk for risk in risks if risk.node not in cleared]
        if avoids(traced, risks, guard.tests):
            return None
        alone = (risk for risk in risks if not avoids(traced, [risk], guard.tests))
        return self._way(function, next(alone, risks[0]), guard)

    def _turns_away(self, function: int, machine: MachineState, depth: int = _CALLS_FOLLOWED) -> bool:
        """Whether a function that was called so avoids the instructions. Assembly passes answers in any register."""
        links, onward = self._checks.links, self._exposure.leads_to.get(function, set())
        if not depth or (graph := links.graph(function)) is None:
            return False
        steps, blocks = graph
        targets = ((n, links.destination(step.target)) for n, step in enumerate(steps) if step.target is not None)
        calls = {n: self._census.function_at(target) for n, target in targets}
        faulting = {blocks.holding(n) for n, step in enumerate(steps) if step.demand in self._lacking}
        within = blocks.leading_to([*faulting, *(blocks.holding(n) for n, node in calls.items() if node in onward)])
        course = self._rehearsal.course_of(function, machine, within - faulting)
        return (
            course is not None
            and onward.issubset(calls.values())
            and faulting.isdisjoint({0}.union(*course.ways.values()))
            and all(self._turns_away(node, entry, depth - 1) for node, entry in course.entered.items())
        )

    def _picked(self, guard: Guard, course: Course, resolves: bool) -> Iterator[tuple[int, int]]:
        """What it is sure to call through a pointer, or to leave in one, that leads to a faulting instruction."""
        exposed, end = self._exposure.exposed, course.end
        yield from ((block, node) for block, node in course.calls if node is not None and exposed.get(node) == 0)
        if end is None:
            return
        stored = [word for at, word in end.words.items() if at in self._layout.extent] + list(end.fields.values())
        left = {word.number for word in stored} & self._offered(guard)
        # A function that returns nothing may leave any address where its result would be.
        if resolves or not (left or course.calls or guard.traced.placed or guard.traced.stores):
            left = {end[self._rehearsal.reader.result].number} & self._offered(guard)
        yield from ((0, node) for node in left if node is not None and exposed.get(node) == 0)

    def _offered(self, guard: Guard) -> set[int]:
        """A table counts only beside one that is safe. Alone, it may be that of all kernels, to pick a row from."""
        layout, exposed = self._layout, self._exposure.exposed
        taken = {site.address for site in guard.traced.sites if site.arguments is None}
        taken = {layout.pointers.get(address, address) if layout.is_fixed(address) else address for address in taken}
        tables = {address for address in taken if self._census.function_at(address) is None}
        in_tables = {node for table in tables for node in self._exposure.leads_to.get(table, ())}
        safe = any(table not in exposed and self._holds_code(table) for table in tables)
        return taken - tables | in_tables | (tables if safe else set())

    def _holds_code(self, table: int) -> bool:
        size, pointers = self._layout.word_size, self._layout.pointers
        return any(pointers.get(slot) in self._layout.functions for slot in range(table, table + 32 * size, size))

    def _way(self, function: int, risk: Risk, guard: Guard) -> Way | None:
        if risk.node == function:
            steps = (guard.traced.steps[number] for number in guard.traced.blocks.spans[risk.block])
            return next((Way((function,), step) for step in steps if step.demand in self._lacking), None)
        pending, seen = deque[tuple[int, ...]]([(function, risk.node)]), {risk.node}
        while pending:
            path = pending.popleft()
            if not self._lacking.isdisjoint(self._census.uses.get(path[-1], ())):
                steps = (s for s in self._census.steps_of(self._layout, path[-1]) if s.demand in self._lacking)
                functions = (node for node in path if self._census.function_at(node) == node)
                if step := next(steps, None):
                    return Way(tuple(node for node in functions if not self._layout.is_stub(node)), step)
            new = sorted(self._exposure.leads_to.get(path[-1], set()) - seen)
            seen.update(new)
            pending += ((*path, node) for node in new)
        return None
