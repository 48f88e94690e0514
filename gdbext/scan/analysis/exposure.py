"""From the instructions that would fault, backwards: does every way to them pass a test of the CPU?

A function is *exposed* if entering it can lead to such an instruction with no test on the way. Exposure passes to its
callers, and to the tables and the code that hold its address, until each way ends at a test or at the outside.
"""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gdbext.isa import tracer
from gdbext.isa.instruction import Demand
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.origins import ARGUMENTS, CPU, DATA, NEAR_FIELD, TESTED
from gdbext.scan.analysis.risks import Risk, avoids, risks_in
from gdbext.scan.analysis.trace import Trace
from gdbext.scan.program.layout import Root
from gdbext.usage.kinds import for_the_system

__all__ = ["Exposure", "Guard", "expose"]

_MOST_HOPS = 12
"""Through functions that need nothing themselves. Dispatch is never that far from its kernels."""
_SHORTEST_LIST = 8
_MOST_FIELDS, _USERS_ASKED = 64, 3
_HASTY_BATCH, _MOST_MEASURING = 100, 300


class Guard(NamedTuple):
    """A function whose tests keep away from all of its risks, if they go the right way."""

    traced: Trace
    risks: list[Risk]
    tests: int
    """The origins of the conditions that count."""


@dataclass
class Exposure:
    blocked: frozenset[Demand]
    users: set[int]
    """The functions that hold such an instruction."""
    exposed: dict[int, int] = field(default_factory=dict)
    """Functions and tables. With each, the arguments of which any one keeps it safe if it tells of the CPU."""
    leads_to: dict[int, set[int]] = field(default_factory=dict)
    tested: set[int] = field(default_factory=set)
    """What some test of the CPU is seen to guard."""
    guards: dict[int, Guard] = field(default_factory=dict)
    taken: set[int] = field(default_factory=set)
    """What code takes the address of, with no test."""
    without_fallback: set[int] = field(default_factory=set)
    """The functions that choose by a test, among things of which none is safe."""
    exports: set[int] = field(default_factory=set)
    """Where a way ends: at what other files can call, and only they."""
    loose: set[int] = field(default_factory=set)
    """Where a way ends otherwise: at start-up code, in a table of unknown use, or where it was too long to follow."""
    unfollowed: set[int] = field(default_factory=set)
    """The loose ends of that last kind."""

    def below(self, ends: Iterable[int]) -> set[int]:
        """Those, and all that they lead to."""
        found = set(ends)
        pending = list(found)
        while pending:
            new = self.leads_to.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found


def expose(checks: Checks, blocked: frozenset[Demand], hasty: bool = False, failing: Collection[int] = ()) -> Exposure:
    """`hasty` stops at the first loose end. The tests in the `failing` functions are known not to guard."""
    return _Search(checks, blocked, failing).run(hasty)


class _Search:
    def __init__(self, checks: Checks, blocked: frozenset[Demand], failing: Collection[int]) -> None:
        self.checks, self.layout, self.census, self.blocked = checks, checks.layout, checks.census, blocked
        kinds = {kind: kind & blocked for kind in set(self.census.uses.values())}
        self.found = Exposure(blocked, self.census.blocked_by(blocked))
        special = {kind for kind, part in kinds.items() if checks.any and all(map(for_the_system, part))}
        self.by_design = {start for start in self.found.users if self.census.uses[start] in special}
        """Whoever wrote these knew that some CPUs lack the instruction, so any flag on the way counts as a test."""
        if checks.any and tracer(self.layout.arch).measuring and len(self.found.users) <= _MOST_MEASURING:
            self.by_design.update(filter(self._only_measures, self.found.users))
        has_own_libc = not self.layout.imports and Root.RESOLVER in self.layout.roots.values()
        self._evidence = CPU if has_own_libc else TESTED
        """Within glibc an answer reaches so far, into `malloc` for one, that only what is sure to be one can count."""
        self._taken: dict[int, bool] = {}
        self._settled = set(failing)
        """Exposed, and with no test that could guard anything else."""
        self.hops: dict[int, int] = {}
        self.pending: deque[int] = deque()

    def _only_measures(self, function: int) -> bool:
        steps = (step for step in self.census.steps_of(self.layout, function) if step.demand in self.blocked)
        return all(step.raw.mnemonic in tracer(self.layout.arch).measuring for step in steps)

    def run(self, hasty: bool) -> Exposure:
        found, layout = self.found, self.layout
        users, unused = sorted(found.users), set()
        batch = _HASTY_BATCH if hasty else len(users) + 1
        for first in range(0, len(users), batch):
            if hasty and found.loose:
                found.unfollowed.add(users[first])
                break
            self._judge_all({user: {user} for user in users[first : first + batch]})
            while self.pending and not (hasty and found.loose):
                referrers: dict[int, set[int]] = {}
                while self.pending:
                    if not self._pass_on(node := self.pending.popleft(), referrers):
                        unused.add(node)
                self._judge_all(referrers)
        found.unfollowed.update(self.pending)
        chosen = found.below(found.tested)
        for node in found.exposed:
            if node in layout.exports and node not in layout.roots:
                # A kernel that dispatch chooses may have a public name too.
                found.exports.update([node] * (node not in chosen))
            elif node in unused and (not found.tested or self.census.function_at(node) is None):
                found.loose.add(node)
        return found

    def _mark(self, node: int, arguments: int, hops: int) -> None:
        if self.found.exposed.get(node) != arguments:
            self.found.exposed[node] = arguments
            self.hops.setdefault(node, hops)
            self.pending.append(node)
            if node in self.layout.roots:
                self.found.loose.add(node)

    def _pass_on(self, node: int, referrers: dict[int, set[int]]) -> bool:
        """To the tables that hold it; the functions that mention it are only noted. False if there are neither."""
        found, hops = self.found, self.hops[node]
        is_function = self.census.function_at(node) == node
        users = {
            user for _, user in self.census.mentions.of(node, self.census.end_of(node) if is_function else node + 1)
        }
        slots = self.checks.links.slots_holding(node, node + 1)
        if hops > _MOST_HOPS and (users or slots):
            found.loose.add(node)
            found.unfollowed.add(node)
            return True
        for slot in slots:
            if self._beside_probe(slot):
                found.tested.add(node)
                continue
            for table in self._holders(slot) - {node}:
                self._link(table, node)
                self._mark(table, found.exposed[node] if self.layout.is_fixed(slot) else 0, hops + (table != slot))
        for user in users:
            referrers.setdefault(user, set()).add(node)
        return bool(users or slots)

    def _link(self, source: int, node: int) -> None:
        if source not in self.found.exposed and source not in self.found.users and node in self.by_design:
            self.by_design.add(source)
        elif node not in self.by_design and source not in self.found.users:
            self.by_design.discard(source)
        self.found.leads_to.setdefault(source, set()).add(node)

    def _holders(self, slot: int) -> set[int]:
        """Code may read the slot where it lies. If it reads those beside it so too, they are constants, not a table."""
        size, mentioning = self.layout.word_size, self.checks.links.mentioning
        if not mentioning(slot, slot + 1):
            return {self._table_around(slot)}
        beside = [at for at in (slot - size, slot + size) if at in self.layout.pointers]
        return {slot} if all(mentioning(at, at + 1) for at in beside) else {slot, self._table_around(slot)}

    def _table_around(self, slot: int) -> int:
        """Without symbols, a table starts at the nearest address before the slot that anything takes."""
        if self.layout.is_fixed(slot):
            return slot
        known = max(self.checks.links.nearest_pointed_at(slot) or 0, self.layout.export_before(slot) or 0)
        start = self.census.mentions.nearest(slot) or 0
        for _ in range(_MOST_FIELDS):
            if start <= known or self._is_taken(start):
                break
            start = self.census.mentions.nearest(start - 1) or 0
        start = max(start, known)
        return slot if not start or self.census.function_at(start) is not None else start

    def _is_taken(self, address: int) -> bool:
        """Not only read or written where it lies, as a field within a table may be."""
        if address not in self._taken:
            users = sorted(self.checks.links.mentioning(address, address + 1), key=lambda f: self.census.end_of(f) - f)
            traces = (self.checks.trace(user) for user in users[:_USERS_ASKED])
            self._taken[address] = any(
                found is None or any(site.address == address and not site.loads for site in found.sites)
                for found in traces
            )
        return self._taken[address]

    def _beside_probe(self, slot: int) -> bool:
        """A table whose rows have a kernel, and a function that says whether the CPU can run it."""
        size, pointers = self.layout.word_size, self.layout.pointers
        if self.layout.is_fixed(slot):
            return False
        return any(pointers.get(slot + n * size) in self.checks.probes for n in (-2, -1, 1, 2))

    def _judge_all(self, referrers: dict[int, set[int]]) -> None:
        """`referrers` has the functions to look at, and what brought each up."""
        found, failed = self.found, []
        for function, nodes in sorted(referrers.items()):
            own = function in found.users
            hops = min(self.hops.get(node, 0) for node in nodes) + (not own and not self.layout.is_stub(function))
            worth_tracing = not own or function in self.checks.consulting or function in self.by_design
            if traced := self.checks.trace(function) if worth_tracing and function not in self._settled else None:
                risks = list(risks_in(self.checks, function, traced, found.exposed, self.blocked))
                self.checks.budget -= len(risks)
                if not self._note_tested(function, traced, risks):
                    failed.append((function, hops, traced, risks))
                continue
            for node in nodes - {function}:
                self._link(function, node)
            if own or function in self._settled:
                self._mark(function, 0, hops)
            else:
                found.loose.add(function)
                found.unfollowed.add(function)
        for function, hops, traced, risks in failed:
            # To take the address of what dispatch chooses, and not use it, is to compare it with the choice.
            risks = [risk for risk in risks if risk.runs or risk.used or risk.node not in found.tested]
            taken = {risk.node for risk in risks if not risk.runs}
            is_list = 2 * len(taken & found.tested) > len(taken) > _SHORTEST_LIST
            self._expose(function, hops, traced, [risk for risk in risks if risk.runs or not is_list])

    def _tests(self, risks: list[Risk]) -> int:
        return self._evidence | DATA * all(risk.node in self.by_design for risk in risks)

    def _note_tested(self, function: int, traced: Trace, risks: list[Risk]) -> bool:
        """Whether all of them are."""
        nodes = {risk.node for risk in risks} - {function}
        if avoids(traced, risks, self._tests(risks)):
            self.found.tested |= nodes
            if risks:
                self.found.guards[function] = Guard(traced, risks, self._tests(risks))
            return True
        decided = traced.decided_by(self._evidence & ~NEAR_FIELD)
        self.found.tested |= nodes - {r.node for r in risks if r.block not in decided and not r.excuse & self._evidence}
        return False

    def _expose(self, function: int, hops: int, traced: Trace, risks: list[Risk]) -> None:
        tests = self._tests(risks)
        if avoids(traced, risks, tests):
            return
        nodes = {risk.node for risk in risks} - {function}
        self.found.taken.update(risk.node for risk in risks if not risk.runs)
        for node in nodes - self.found.tested or nodes:
            self._link(function, node)
        offered = 0
        for origins in (*traced.branches.values(), *(risk.excuse for risk in risks)):
            offered |= origins
        offered &= self.found.exposed.get(function, -1) * self.checks.any
        arguments = sum(bit for bit in ARGUMENTS if offered & bit and avoids(traced, risks, tests | bit))
        self._mark(function, arguments, hops)
        if len(nodes) > 1 and traced.decided_by(CPU).issuperset(risk.block for risk in risks):
            self.found.without_fallback.add(function)
        if not arguments and not any(origins & TESTED for origins in (*traced.branches.values(), *traced.choices)):
            self._settled.add(function)
