"""Which missing instructions can be reached: backwards from them to find the slice, then forwards from the entries."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from math import gcd
from typing import NamedTuple

from gdbext.scan.analysis.program import Analysis, OutOfBudget
from gdbext.scan.analysis.summary import Edge, Summary
from gdbext.scan.program.layout import Root

__all__ = ["Reached", "Slice"]

_FAULT = -1
_EXACTLY = 10_000
"""For so much of the budget, an object is traced to the caller that made it. After that its origin is unknown."""


Reached = tuple[tuple[int, Edge], ...]
"""Each function or table on the way to a missing instruction, with how it leads on."""


class _Trail(NamedTuple):
    node: int
    edge: Edge
    before: "_Trail | None"

    def unwound(self) -> Reached:
        edges, trail = [self[:2]], self
        while trail.before:
            trail = trail.before
            edges.append(trail[:2])
        return tuple(reversed(edges))


class Slice:
    """A node is *exposed* if, whatever it is given, it is not shown to keep away from every missing instruction.

    Nodes are the entries of functions, and the objects in data that hold pointers.
    """

    def __init__(self, program: Analysis) -> None:
        self.program, self.links, self.layout, self.census = program, program.links, program.layout, program.census
        self.exposed: set[int] = set()
        self.unfollowed: set[int] = set()
        """The nodes whose users were not looked at, because the budget ran out."""
        self.loose: set[int] = set()
        """Those that may be used in a way that cannot be seen."""
        self._cases: dict[int, set[int]] = {}
        """By function, the code that it may get to through a table of offsets."""
        self._exact_while = 0
        self._returning: set[int] = set()
        """The functions that are exposed only by what they return, which a direct caller sees for itself."""
        self._by_fields: set[int] = set()
        """The functions that are safe unless a caller knows better what an object holds."""
        self._named: dict[int, set[int]] = {}
        """By function or object, the exposed nodes that it names."""
        self._slots: list[tuple[int, int]] = []
        """The pointers to exposed nodes, each with the start of its object."""
        self._new: list[int] = []
        self._examined: set[int] = set()
        self._inlining: dict[int, set[int]] = {}
        """By function, those whose summaries include one of its own."""
        self._seen: set[tuple[int, bool]] = set()
        self._before: dict[int, set[int]] = {}

    def grow(self, holders: set[int]) -> None:
        """Breadth first, since a test is mostly close to its kernels. A holder with no test is not interpreted."""
        self.program.followed.update(holders)
        level = sorted(self.program.consulting.intersection(holders), reverse=True)
        for holder in sorted(set(holders).difference(level)):
            self._expose(holder)
        self._exact_while = self.program.budget - _EXACTLY
        try:
            while level or self._new:
                while level:
                    self._examine(level[-1])
                    level.pop()
                users: set[int] = set()
                while self._new:
                    users |= self._users(self._new.pop())
                level = sorted(
                    users.union(*(self._inlining.get(user, ()) for user in users)) - (self.exposed - self._returning),
                    reverse=True,
                )
        except OutOfBudget:
            self.unfollowed = {*level, *self._new}
            self.exposed |= self.unfollowed

    def _expose(self, node: int) -> None:
        if node not in self.exposed:
            self.exposed.add(node)
            self._new.append(node)
            if self.census.function_at(node) == node:
                self.program.followed.add(node)
                self._expose_inner_entries(node)

    def _expose_inner_entries(self, function: int) -> None:
        if function not in self._examined:
            self._examined.add(function)
            for entry in self.links.inner_entries(function):
                self._named.setdefault(entry, set()).add(function)
                self._expose(entry)

    def _users(self, node: int) -> set[int]:
        links = self.links
        users = set(links.takers(node) if self.census.function_at(node) is None else links.callers(node))
        if node not in self.exposed:
            return users
        names = [node, *(links.lead_ins(node) if self.census.function_at(node) == node else ())]
        slots = [slot for name in names for slot in links.slots_holding(name, name + 1)]
        if not (users or slots or node in self.layout.exports or node in self.layout.roots):
            self._adopt(node)
        for slot in slots:
            self.loose.update([node] * (slot in self.layout.thread_data or links.is_used_unseen(slot)))
            starts = links.ways_into(slot)
            users |= links.readers(slot)
            if slot in self._refused:
                users |= links.takers(starts[-1])
                continue
            insort(self._slots, (slot, starts[0]))
            for start in starts:
                self._named.setdefault(start, set()).add(node)
                users.update(links.takers(start) if start in self.exposed else ())
                self._expose(start)
        for user in users:
            self._named.setdefault(user, set()).add(node)
        return users

    def _adopt(self, node: int) -> None:
        """What nothing names may still be used: a table through an index from before it, or code through an offset."""
        census, links = self.census, self.links
        if census.function_at(node) is None:
            self.loose.update([node] * (not self.layout.is_fixed(node) and not links.readers(node)))
            return
        tables = links.relative_pointers.get(node, set())
        self.loose.update([node] * any(map(links.is_pointed_at, tables)))
        users = set[int]().union(*map(links.takers, tables))
        if not links.inner_entries(node) and (before := links.switch_before(node)) is not None:
            users.add(before)
        for user in users:
            self._cases.setdefault(user, set()).add(node)
            self._named.setdefault(user, set()).add(node)
            self._expose(user)

    @cached_property
    def _refused(self) -> set[int]:
        """Assumption: a table's row is not handed on if it holds a probe that says no on this CPU."""
        tables: dict[int, dict[int, bool]] = {}
        for probe, value in self.program.results.items():
            for slot in filterfalse(self.layout.is_fixed, self.links.slots_holding(probe, probe + 1)):
                tables.setdefault(self.links.object_start(slot) or slot, {})[slot] = value.number == 0
        found: set[int] = set()
        for start, probes in tables.items():
            stride = gcd(*(slot - min(probes) for slot in probes))
            for row in (slot - (slot - start) % stride for slot, refuses in probes.items() if refuses and stride):
                found.update(range(row, row + stride, self.layout.word_size))
        return found

    def _examine(self, function: int) -> None:
        self._expose_inner_entries(function)
        tables = sum(self.census.function_at(node) is None for node in self._named.get(function, ()))
        # One that names several tables may only compare a pointer with them.
        if function not in self.program.consulting and not self.program.knowledge.fields and tables < 2:
            self._expose(function)  # it has no answer of its own to go by
            return
        found = self.program.summary(function)
        if not self._is_exposed(function, found):
            if found and any(map(self.leads_anywhere, found.returned)):
                self._returning.add(function)
                self._expose(function)
            elif (
                found and found.assumed and self.program.budget > self._exact_while and function not in self._by_fields
            ):
                self._by_fields.add(function)
                self.program.followed.add(function)
                self._new.append(function)
            return
        if function in self._returning:
            self._returning.remove(function)
            self.exposed.remove(function)
        self._expose(function)

    def _is_exposed(self, function: int, found: Summary | None) -> bool:
        if found is None:
            return True
        for callee in found.followed:
            self._inlining.setdefault(callee, set()).add(function)
        onward = ((to, edge) for address, edge in found.uses.items() for to in self._nodes(address))
        return bool(found.faults) or any(edge.escapes or to not in self._returning for to, edge in onward)

    def _nodes(self, address: int) -> Iterator[int]:
        """The exposed functions and objects that whoever has the address can get to."""
        function = self.census.function_at(address := self.links.destination(address & ~(self.layout.arch == "arm")))
        if function is not None:
            is_inner = address != function and function in self._examined
            if address in self.exposed or (is_inner and address in self.links.called_by(function)):
                yield address
            return
        # Assumption: a pointer reaches no further than to the next object, which starts where another pointer points.
        for index in range(bisect_left(self._slots, (address, 0)), len(self._slots)):
            slot, start = self._slots[index]
            if start > address:
                break
            yield self.links.destination(self.layout.pointers[slot])

    def leads_anywhere(self, address: int) -> bool:
        return any(self._nodes(address))

    def reached_from(self, entries: Iterable[int], exactly: bool) -> dict[int, Reached]:
        """By holder, a shortest way, unless an earlier call came by. `exactly` interprets what has not been yet."""
        pending = deque[tuple[int, bool, _Trail | None]]((entry, True, None) for entry in entries)
        reached: dict[int, Reached] = {}
        while pending:
            node, from_outside, trail = pending.popleft()
            if (node, from_outside) in self._seen or ((node, False) in self._seen and node not in self._returning):
                continue
            self._seen.add((node, from_outside))
            function, found = self.census.function_at(node), None
            if function is not None and (exactly or self.program.known(node)):
                with suppress(OutOfBudget):
                    found = self.program.summary(node)
            if found:
                faults = found.faults
                used = from_outside and self.layout.roots.get(node) in (None, Root.RESOLVER)
                edges = found.returned | found.uses if used else found.uses
                onward = [(to, edge) for address, edge in edges.items() for to in self._nodes(address)]
                unseen = (self._named if found.cut else self._cases).get(node, ())
                onward += ((to, Edge(0, escapes=True)) for to in sorted(unseen))
            else:
                holds = function in self.program.holders and function not in self.program.trusted
                faults = {function: Edge(0)} if function is not None and holds else {}
                named = self._nodes(node) if function is None else self._named_within(node, function)
                onward = [(to, Edge(0, escapes=True)) for to in sorted(named)]
            for holder in filterfalse(reached.__contains__, faults):
                reached[holder] = _Trail(node, faults[holder], trail).unwound()
            for to in [_FAULT] * bool(faults) + [to for to, _ in onward]:
                self._before.setdefault(to, set()).add(node)
            pending += ((to, edge.escapes, _Trail(node, edge, trail)) for to, edge in onward)
        return reached

    def _named_within(self, entry: int, function: int) -> set[int]:
        """From an entry in its middle, as into a cold part, code gets to what the function's start may not.

        Assumption: nothing enters a function past its test of the CPU, where the budget does not allow a look.
        """
        whole = self.program.known(function)
        return self._named.get(entry, set()).union(() if whole and whole.decides else self._named.get(function, ()))

    def leading_to_faults(self) -> set[int]:
        """Of the nodes that `reached_from` came by."""
        return _closure([_FAULT], self._before)

    def kernels(self) -> set[int]:
        """All that lies below what a test of the CPU passes over."""
        pending: list[int] = []
        for function, named in self._named.items():
            summary = self.program.known(function) if self.census.function_at(function) == function else None
            if summary and summary.decides:
                pending += named.difference(
                    to for address in summary.uses | summary.returned for to in self._nodes(address)
                )
        return _closure(pending, self._named)

    def unexplained_tables(self) -> list[int]:
        """Those that no way came to, though no code with an answer of the CPU at hand leads to them.

        Without symbols the bounds of a table are a guess, so code may get to one from what looks like its neighbour.
        """
        tables = {node for node in self.exposed if self.census.function_at(node) is None}
        tables = {node for node in tables if not self.layout.is_fixed(node)}.difference(node for node, _ in self._seen)
        if not tables:
            return []
        deciding = [start for start in self._named if (found := self.program.known(start)) and found.consults]
        refused = [
            self.links.destination(self.layout.pointers[slot]) for slot in self._refused & self.layout.pointers.keys()
        ]
        return sorted(tables - _closure([*deciding, *refused], self._named))

    def named_by_nothing(self) -> set[int]:
        return {node for node in self.exposed if self.census.function_at(node) == node}.difference(
            *self._named.values()
        )


def _closure(pending: list[int], edges: dict[int, set[int]]) -> set[int]:
    found: set[int] = set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found
