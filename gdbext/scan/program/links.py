"""What refers to what in a file: calls and addresses in its code, pointers in its data, and its PLT."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, compress, count, pairwise, takewhile
from operator import add

from gdbext.isa.instruction import Flow
from gdbext.isa.stubs import STUB_BYTES, slot_of_stub
from gdbext.isa.tracing import Look, Step, Use
from gdbext.scan.program.census import Census
from gdbext.scan.program.layout import Layout, linked_by

__all__ = ["Links"]

_WIDEST_ACCESS = 64
_USERS_ASKED = 3
"""To miss that an address is taken only makes an object seem larger."""
_FUNCTIONS_KEPT, _ADDRESSES_KEPT = 2048, 1 << 14
_LONGEST_LEAD_IN, _MOST_CASES, _LONGEST_TABLE = 64, 64, 4096


class Links:
    def __init__(self, layout: Layout, census: Census) -> None:
        self.layout, self.census = layout, census
        self._slots = sorted(layout.pointers, key=layout.pointers.__getitem__)
        self._destinations: dict[int, int] = {}
        self._taken: dict[int, int] = {}
        """For an address that code names, the nearest at or before it that code takes."""
        self.references = lru_cache(_FUNCTIONS_KEPT)(self._references)
        self.writers = cache(self._writers)
        self.takers = lru_cache(_ADDRESSES_KEPT)(self._takers)
        self.callers = lru_cache(_ADDRESSES_KEPT)(self._callers)
        self.called_by = lru_cache(_FUNCTIONS_KEPT)(self._called_by)
        self.is_dead, self.entries = cache(self._is_dead), cache(self._entries)
        self.object_start = lru_cache(_ADDRESSES_KEPT)(self._object_start)

    def mentioning(self, low: int, high: int) -> set[int]:
        return {function for _, function in self.census.mentions.of(low, high)}

    def users(self, low: int, high: int) -> set[int]:
        """The functions that mention these addresses directly, through a pointer, or through a PLT stub."""
        found = self._through_slots(low, high)
        stubs = set(filter(self.layout.is_stub, found))
        return found.difference(stubs).union(*(self._through_slots(stub, stub + 1) for stub in stubs))

    def _through_slots(self, low: int, high: int) -> set[int]:
        return self.mentioning(low, high).union(*(self.mentioning(at, at + 1) for at in self.slots_holding(low, high)))

    def slots_holding(self, low: int, high: int) -> list[int]:
        key = self.layout.pointers.__getitem__
        first = bisect_right(self._slots, low - 1, key=key)
        return self._slots[first : bisect_right(self._slots, high - 1, first, key=key)]

    def nearest_pointed_at(self, address: int) -> int | None:
        index = bisect_right(self._slots, address, key=self.layout.pointers.__getitem__)
        return self.layout.pointers[self._slots[index - 1]] if index else None

    def destination(self, address: int) -> int:
        """Resolves a PLT stub to its function or to an import's GOT slot, and leading nops to what follows them."""
        if address not in self._destinations:
            layout, slot = self.layout, None
            if layout.is_stub(address):
                slot = slot_of_stub(layout.arch, layout.read(address, STUB_BYTES), address, lambda: layout.anchor)
            found = address if slot is None else layout.pointers.get(slot, slot)
            following = self._following(found) if self.census.function_at(found) is None else None
            self._destinations[address] = found if following is None else following
        return self._destinations[address]

    def _following(self, address: int) -> int | None:
        """The function that nops lead into. They were taken for padding, or its unwind table starts after them."""
        index = bisect_right(self.census.starts, address)
        for start in self.census.starts[index : index + 1]:
            if start - address <= _LONGEST_LEAD_IN:
                data = self.layout.read(address, start - address)
                steps = list(self.layout.tracer_for(start, data).steps(data, address))
                return start if steps and all(step.look is Look.FILLER for step in steps) else None
        return None

    def switch_before(self, start: int) -> int | None:
        """Where no table gives the bounds of functions, the code at `start` may be a case of an earlier switch."""
        starts = self.census.starts
        index = bisect_right(starts, start) - 1
        for n in range(index, max(index - _MOST_CASES, 0), -1):
            if starts[n] in self.layout.functions:
                break
            if self._may_switch_to(starts[n - 1], start):
                return starts[n - 1]
        return None

    def _may_switch_to(self, function: int, case: int) -> bool:
        """On x86 a table's entry is the distance from the table or a label. Arm's are too short to recognise."""
        if not any(step.flow is Flow.JUMP and step.target is None for step in self.steps_of(function)):
            return False
        taken = [at for at, use in self.references(function) if use is Use.TAKE]
        entries = [(case - base & 0xFFFFFFFF).to_bytes(4, "little") for base in taken]
        tables = (self.layout.read(at, _LONGEST_TABLE) for at in taken)
        return self.layout.arch != "x86_64" or any(entry in table for table in tables for entry in entries)

    def calling(self, wanted: Callable[[str], object]) -> set[int]:
        """The functions that use an import with such a name."""
        return set[int]().union(*(self.users(at, at + 1) for at, name in self.layout.imports.items() if wanted(name)))

    def called_with(self, function: int, address: int) -> set[int]:
        """The first callee after each place at which a function takes an address."""
        code = self.layout.read(function, self.census.end_of(function) - function)
        reader, start, found = self.layout.tracer_for(function, code), function, set()
        for step in (step for step in self.steps_of(function) if step.flow is Flow.CALL):
            before = code[start - function : step.address - function]
            if step.target and any(at == address for at, _ in reader.references(before, start)):
                found.add(step.target)
            start = step.end
        return found

    def import_at(self, address: int) -> str | None:
        return self.layout.imports.get(self.destination(address))

    def places_of(self, text: bytes) -> Iterator[int]:
        """Where the file's constants hold this text."""
        data = self.layout.data
        for address, size, offset, _ in self.layout.constants():
            at = data.find(text, offset, offset + size)
            while at >= 0:
                yield address + at - offset
                at = data.find(text, at + 1, offset + size)

    @cached_property
    def relative_pointers(self) -> dict[int, set[int]]:
        """By function, the constant tables that give it in 32 bits, as a distance from the table or from its row."""
        layout, functions, found = self.layout, set(self.census.starts), dict[int, set[int]]()
        code = range(min(layout.code)[0], max(layout.code)[1])
        for address, size, _, _ in layout.constants(layout.unwinding):
            named = {at for at, _ in self.census.mentions.of(address, address + size)}
            named.update(map(layout.pointers.__getitem__, self.slots_holding(address, address + size)))
            for table, following in pairwise([*sorted(at for at in named if not at % 4), address + size]):
                rows = array("i", layout.read(table, min(following - table, _LONGEST_TABLE) & ~3))
                ways = map(table.__add__, rows), map(add, count(table, 4), rows)
                # A table ends with the first row that is not empty and leads to no code.
                runs = (takewhile(code.__contains__, compress(targets, rows)) for targets in ways)
                for function in functions.intersection(chain(*runs)):
                    found.setdefault(function, set()).add(table)
        return found

    def steps_of(self, function: int) -> list[Step]:
        steps = list(self.census.steps_of(self.layout, function))
        fixups = self.layout.fixups_in(function, self.census.end_of(function))
        return [_with_relocated_target(step, fixups) for step in steps] if fixups else steps

    def _references(self, function: int) -> frozenset[tuple[int, Use]]:
        layout, end = self.layout, self.census.end_of(function)
        if layout.fixups:
            fixups = layout.fixups_in(function, end)
            named = {*fixups.values(), *(linked_by(step, fixups) for step in self.steps_of(function))}
            return frozenset((at, use) for at in named if at is not None for use in Use)
        data = layout.read(function, end - function)
        every = layout.tracer_for(function, data).references(data, function)
        found = frozenset((at, Use.TAKE if use is Use.OFFSET and layout.absolute else use) for at, use in every)
        return found if layout.anchor is None else found | {(layout.anchor + at & 0xFFFFFFFF, use) for at, use in found}

    def _writers(self, address: int, size: int) -> set[int]:
        """The functions that store there by its name."""
        return self._accessing(address, size, Use.WRITE)

    def _accessing(self, address: int, size: int, use: Use) -> set[int]:
        """A wide access is mentioned only by its start."""
        reach = 8 if self.layout.arch in ("x86_64", "i386") else 16  # as far as one reference stands for
        touching = {(at, use) for at in range(address - reach + 1, address + size)}
        near = self.mentioning(address - _WIDEST_ACCESS + 1, address + size)
        return {function for function in near if not touching.isdisjoint(self.references(function))}

    def readers(self, slot: int) -> set[int]:
        """The functions that may load a pointer by its name, alone or with others."""
        wide = set() if self.layout.is_fixed(slot) else self._accessing(slot, 1, Use.READ)
        return wide | {user for user in self.mentioning(slot, slot + 1) if not self.layout.is_stub(user)}

    def _takers(self, address: int) -> frozenset[int]:
        """The functions that have an object's address, or a stub that jumps through it."""
        return frozenset(self.mentioning(address, address + 1) | self._through_table(address))

    def _callers(self, entry: int) -> frozenset[int]:
        """The other functions that name one directly, through the GOT or the PLT, or that run on into it."""
        found = self.takers(entry).union(*map(self.takers, self.lead_ins(entry)))
        stubs = set(filter(self.layout.is_stub, found))
        before = self.census.function_at(entry - 1)
        if before is not None and not self.layout.is_bounded(before) and before != self.census.function_at(entry):
            found |= {before} if self.steps_of(before)[-1].flow in (Flow.NEXT, Flow.BRANCH) else set()
        return found.difference(stubs).union(*map(self.takers, stubs))

    def _through_table(self, address: int) -> set[int]:
        slots = filter(self.layout.is_fixed, self.slots_holding(address, address + 1))
        return set[int]().union(*(self.mentioning(slot, slot + 1) for slot in slots))

    def referrers(self, function: int) -> set[int]:
        """Its callers, and the functions that use a table that holds it."""
        found = set(self.callers(function))
        for slot in self.slots_holding(function, function + 1):
            if not self.layout.is_fixed(slot):
                found |= self.readers(slot) | self.takers(self.object_start(slot) or slot)
        return found

    def is_private(self, function: int) -> bool:
        """Only this file's code names it."""
        layout, names = self.layout, [function, *self.lead_ins(function)]
        return not any(at in layout.exports or at in layout.roots or self.is_pointed_at(at) for at in names)

    def takes_address(self, user: int, function: int) -> bool:
        """Whether it does more with the function than call it."""
        names = {function, *self.lead_ins(function), *self.slots_holding(function, function + 1)}
        return any(at in names for at, _ in self.references(user))

    def _is_dead(self, function: int) -> bool:
        """Assumption: only what nothing names leads to it. Go finds methods by offsets, so none of its code is."""
        layout, pending, seen = self.layout, [function], {function}
        while pending:
            at = pending.pop()
            if layout.has_go or at in layout.roots or (at in layout.exports and not layout.is_module):
                return False
            if not layout.is_bounded(at) or self.is_pointed_at(at) or self.inner_entries(at) or self.lead_ins(at):
                return False
            if any(map(self.is_used_unseen, self.slots_holding(at, at + 1))):
                return False
            if layout.catches and not self.callers(at) and all(s.flow is not Flow.RETURN for s in self.steps_of(at)):
                return False  # it may be landing pads, in a section of their own
            pending += self.callers(at) - seen
            seen |= self.callers(at)
        return seen.isdisjoint(self.relative_pointers)

    def inner_entries(self, function: int) -> set[int]:
        """The addresses within a function that other code or data names."""
        end = self.census.end_of(self.census.function_at(function) or function)
        found = self._named_in(function + 1, end)
        if (self.layout.export_before(end - 1) or 0) > function:
            found.update(self.layout.exports.intersection(range(function + 1, end)))
        return found

    def _entries(self, function: int) -> frozenset[int]:
        """Where its bounds are a guess, it may be several functions, as when one ends in a call that never returns."""
        if self.census.function_at(function) != function or self.layout.is_bounded(function):
            return frozenset([function])
        steps = (step for step in self.steps_of(function) if step.look is not Look.FILLER)
        called = self.called_by(function)
        apart = (step.address for last, step in pairwise(steps) if last.flow not in (Flow.NEXT, Flow.BRANCH))
        return frozenset([function, *(at for at in apart if at in called or self._named_in(at, at + 1))])

    def _called_by(self, function: int) -> frozenset[int | None]:
        """With the calls that it makes into itself, which the census does not keep."""
        return frozenset(step.target for step in self.steps_of(function) if step.flow is Flow.CALL)

    def lead_ins(self, function: int) -> set[int]:
        """The addresses of nops before a function, by which code or data names it."""
        before = self._named_in(function - _LONGEST_LEAD_IN, function)
        return {at for at in before if self.census.function_at(at) is None and self.destination(at) == function}

    def _named_in(self, low: int, high: int) -> set[int]:
        found = {at for at, user in self.census.mentions.of(low, high) if not self._is_offset(at, user)}
        return found.union(self.layout.pointers[slot] for slot in self.slots_holding(low, high))

    def _is_offset(self, number: int, user: int) -> bool:
        uses = (use for use in Use if (number, use) in self.references(user))
        return self.layout.arch in ("x86_64", "i386") and set(uses) == {Use.OFFSET}

    def is_pointed_at(self, address: int) -> bool:
        return not all(map(self.layout.is_fixed, self.slots_holding(address, address + 1)))

    def points_at_code(self, slot: int) -> bool:
        return slot in self.layout.pointers and self.census.function_at(self.layout.pointers[slot]) is not None

    def leads_to_code(self, address: int) -> bool:
        """It is that of a function, or of a table that starts with one."""
        return self.census.function_at(address) == address or self.points_at_code(address)

    def is_used_unseen(self, slot: int) -> bool:
        """A slot of the GOT is there because code uses it. On x86-64 each use is seen, and the linker drops some."""
        return self.layout.arch != "x86_64" and self.layout.is_fixed(slot) and not self.mentioning(slot, slot + 1)

    def _object_start(self, address: int, reach: int = 1 << 62) -> int | None:
        """Without symbols, an object starts at the nearest address before that anything takes or exports."""
        known = max(self.nearest_pointed_at(address) or 0, self.layout.export_before(address) or 0, address - reach)
        start = max(known, self._nearest_taken(self.census.mentions.nearest(address) or 0, known))
        handle = self.layout.pointers.get(start) == start != address  # `__dso_handle` points at itself
        return None if handle or start in (0, address - reach) or self.census.function_at(start) is not None else start

    def ways_into(self, slot: int) -> list[int]:
        """The addresses from which code may get to a pointer: its object's, and earlier ones within one symbol."""
        if self.layout.is_fixed(slot):
            return [slot]
        found, first = [self.object_start(slot) or slot], self.layout.variable_at(slot)
        while first is not None and found[0] > first and (before := self.object_start(found[0] - 1) or 0) >= first:
            found.insert(0, before)
        return found

    def _nearest_taken(self, start: int, lowest: int) -> int:
        passed = []
        while start > lowest and start not in self._taken:
            users = sorted(
                self.mentioning(start, start + 1), key=lambda function: self.census.end_of(function) - function
            )
            if any((start, Use.TAKE) in self.references(user) for user in users[:_USERS_ASKED]):
                self._taken[start] = start
            else:
                passed.append(start)
                start = self.census.mentions.nearest(start - 1) or 0
        if start in self._taken:
            self._taken.update(dict.fromkeys(passed, self._taken[start]))
        return self._taken.get(start, 0)


def _with_relocated_target(step: Step, fixups: dict[int, int]) -> Step:
    first = step.target if step.target == step.address - 4 else step.address  # RISC-V's call is two instructions
    places = [at for at in range(first or 0, step.end) if at in fixups] if step.target is not None else []
    return step._replace(target=fixups[places[0]]) if places else step
