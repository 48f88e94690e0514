"""Forwards from where the CPU is asked, to a fixed point: which functions, variables and fields hold its answers."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, filterfalse

from gdbext.isa.machine import STALE, part_of
from gdbext.isa.tracing import Use
from gdbext.isa.values import ADDRESS, FRAME, UNKNOWN, Input, Value, either
from gdbext.scan.analysis.bindings import is_informative
from gdbext.scan.analysis.knowledge import LARGEST_RECORD, word_of
from gdbext.scan.analysis.library import SETS_VARIABLE
from gdbext.scan.analysis.own_libc import Stores, name_own_functions, own_getauxval
from gdbext.scan.analysis.path import inputs_of
from gdbext.scan.analysis.program import Analysis
from gdbext.scan.analysis.summary import ANSWER, CHOSEN, CPU, INITIAL, OUTCOME, Context, Summary
from gdbext.scan.program.layout import Root
from gdbext.usage.cpu_checks import CPU_IMPORTS

__all__ = ["Propagation"]

_LARGEST_OBJECT = 512
"""How far from an address that code takes a variable of the same structure or array may lie."""
_STEPS_PER_BYTE = 6
"""More than is usual, so that no one function takes what is left."""
_CHANGES_BEFORE_WIDENING = 4


def _is_answer(value: Value, after_test: bool) -> bool:
    """A mask to which a test has added a bit is one too."""
    chosen = value.marks & CHOSEN and is_informative(value)
    return bool(value.marks & CPU or chosen or (after_test and value.ones and value.unknown))


class Propagation:
    def __init__(self, program: Analysis) -> None:
        self.program, self.knowledge, self.links, self.layout = (
            program,
            program.knowledge,
            program.links,
            program.layout,
        )
        self.examined: dict[int, Summary] = {}
        self.telling: set[int] = set()
        """The functions that give their callers an answer."""
        self._pending: list[tuple[bool, int, int]] = []
        """A heap. Whether a function may be left out, its size, and its start."""
        self._queued: set[int] = set()
        self._writers: dict[int, set[int]] = {}
        """By tracked word."""
        self._given: Stores = {}
        self._unread: set[int] = set()
        """The functions that have no summary."""
        self._announced: set[int] = set()
        self._changes: Counter[int] = Counter()
        self._reserve = program.budget * 3 // 4

    def run(self) -> None:
        program, layout = self.program, self.layout
        names = CPU_IMPORTS | self.knowledge.elsewhere.keys()
        self._examine(program.census.askers, optional=program.budget < program.most_for_one)  # or one may take all
        program.followed.update(program.census.askers)
        for slot in (slot for slot, name in layout.imports.items() if name in names):
            self._examine(self.links.users(slot, slot + layout.word_size))
        for function, given in own_getauxval(program):
            self._given |= given
            program.followed.add(function)
            self._examine(self.links.referrers(function))
        self._track(self._given)
        name_own_functions(program)
        self._environment()
        self._examine(start for start, root in layout.roots.items() if root is Root.RESOLVER)
        while self._pending:
            while self._pending:
                optional, size, function = heapq.heappop(self._pending)
                if function in self._queued and (not optional or self._affords(size)):
                    self._learn(function)
                    self._examine(self.links.entries(function) - {function}, optional)
            program.spend(4 * len(self.examined))
            self._update_variables()
            self._examine(set[int]().union(*self._writers.values()) & self.examined.keys(), optional=False)
            self._examine(self.examined)
            self._pending = sorted(item for item in self._pending if not item[0] or self._affords(item[1]))
            if not self._pending:
                self._update_fields()
                self._announce()
        self._after_constructors()
        self._examine(self.examined)  # some of them only now give a definite answer
        while self._pending:
            if self._affords((item := heapq.heappop(self._pending))[1]):
                self._summarise(item[2])
        for function in self.telling:
            found = program.summary(function)
            value = found.end[program.tracer.results[0]] if found and found.end else UNKNOWN
            if value.marks & ANSWER and is_informative(value) and not any(value.pointees()):
                program.results[function] = Value(*value[:2])

    def _affords(self, size: int) -> bool:
        """Whether to ask a function of so many bytes if it passes an answer on."""
        return _STEPS_PER_BYTE * size < self.program.budget - self._reserve

    def _examine(self, functions: Iterable[int], optional: bool = True) -> None:
        """To leave out a function only loses answers, unless it writes a tracked variable."""
        for function in functions:
            if not (function in self.examined and self.program.known(function)) and not self.layout.is_stub(function):
                self._queued.add(function)
                self.program.consulting.add(function)
                heapq.heappush(self._pending, (optional, self.program.census.end_of(function) - function, function))

    def _summarise(self, function: int) -> Summary | None:
        self._queued.discard(function)
        if (found := self.program.summary(function)) is None:
            return None
        self.examined[function] = found
        if function not in self.telling and self.layout.roots.get(function) is None and self._tells(found):
            self.telling.add(function)
            self.program.followed.add(function)
            self._examine(self.links.referrers(function))
        self.program.refuses |= found.refuses
        return found

    def _learn(self, function: int) -> None:
        if (found := self._summarise(function)) is None:
            self._unread.add(function)
            return
        numbers = ((place, v) for place, values in found.stores.items() for v in values if not any(v.pointees()))
        places = [place for place, value in numbers if _is_answer(value, found.decides)]
        records = {at for (at, _), values in found.stores.items() if any(value.marks & CPU for value in values)}
        by_pointer = (at for at in records if function not in self.links.writers(at, 1))
        places += ((at, len(self.knowledge.record_at(at))) for at in by_pointer)
        if found.decides:  # what it would set on another CPU stays as it was on this one
            written = {at for at, use in self.links.references(function) if use is Use.WRITE}
            places += (
                (at, 1) for at in written.difference(at for at, _ in found.stores) if at not in self.layout.pointers
            )
        if function in self.program.census.askers or function in self.telling:
            places += self._settings(found)
        self._track((at, size) for at, size in places if at in self.layout.extent and not self.layout.is_constant(at))

    def _settings(self, found: Summary) -> Iterator[tuple[int, int]]:
        """The variables that an answer depends on and that are no part of a structure, such as a mask for tests."""
        values = [value for values in found.stores.values() for value in values]
        values += [found.end[self.program.tracer.results[0]]] if found.end else []
        sources = {source for value in values if value.marks & ANSWER for source in inputs_of(value)}
        for source in (source for source in sources if source.at not in self.layout.pointers):
            if source.parent or not isinstance(source.at, int) or not self.knowledge.as_loaded(source.at, source.size):
                continue
            alone = self.layout.variables.get(source.at) == source.size
            if alone or self.links.object_start(source.at, LARGEST_RECORD) in (None, source.at):
                yield source.at, source.size

    def _tells(self, found: Summary) -> bool:
        end = found.end
        if end is None:
            return False
        if found.questions:
            return True
        results = [end[name] for name in self.program.tracer.results[:1]]
        if results[0].marks & ADDRESS and self._words(results[0].ones, -1):  # as a singleton's accessor does
            return not self.layout.is_constant(results[0].ones)
        made = {value.base for value in results}
        objects = (cells for base, cells in end.memory.items() if base in made - {None} or isinstance(base, Input))
        if self.program.tracer.return_address_bytes:  # Go's assembly returns on the stack
            results += (value for at, (_, value) in end.memory.get(FRAME, {}).items() if at > 0)
        results += (value for cells in objects if cells is not end.memory.get(FRAME) for _, value in cells.values())
        return any(
            value.marks & ANSWER
            and not any(value.pointees())
            and (is_informative(value) or (value.marks & CPU and inputs_of(value)))
            for value in results
        )

    def _track(self, places: Iterable[tuple[int, int]]) -> None:
        knowledge = self.knowledge
        new = {byte for at, size in places for byte in range(at, at + size)} - knowledge.tracked
        if not new:
            return
        knowledge.tracked |= new
        exports = () if self.layout.is_module else self.layout.exports
        for at in new:
            knowledge.published.update(range(at, at + 4) if at in exports else ())
            knowledge.escaped.update(range(at, at + 4) if self.links.is_pointed_at(at) else ())
        words = set(map(word_of, new))
        # What was stored while less was known is worked out again.
        misled = {function for function, found in self.examined.items() if not words.isdisjoint(found.reads)}
        reset = {word for word, writers in self._writers.items() if not misled.isdisjoint(writers)}
        for word in reset:
            knowledge.stores.pop(word, None)
        knowledge.note_change(words | reset)
        for word in sorted(words - self._writers.keys()):
            writers = filterfalse(self.links.is_dead, self.links.writers(word, 8))
            self._writers[word] = set(chain.from_iterable(map(self.links.entries, writers)))
            self._examine(self._writers[word], optional=False)

    def _by_base(self, word: int) -> set[int]:
        """The functions that take the address of what it is part of, and may get from there to it."""
        links, block = self.links, self.layout.thread_block
        if word in block:
            return set[int]().union(*map(links.takers, (block.start, *range(word, word + 8))))
        starts = {links.object_start(at, _LARGEST_OBJECT) or 0 for at in (word, word + 7)} - {0}
        return {user for start in starts for user in links.takers(start) if self._may_reach(user, start, word)}

    def _may_reach(self, function: int, start: int, word: int) -> bool:
        """Far into an object, x86 code has the distance in an instruction. Other code may count from an anchor."""
        if self.layout.arch == "x86_64" and start + self.layout.variables.get(start, word) <= word:
            return False
        if self.layout.arch != "x86_64" or self.layout.absolute or self.layout.fixups or word < start + LARGEST_RECORD:
            return True
        near = range(word - start - LARGEST_RECORD, word - start + 8)
        return any(number in near for number, _ in self.links.references(function))

    def _update_variables(self) -> None:
        knowledge, stored = self.knowledge, dict[int, dict[tuple[int, int], set[Value]]]()
        overridden, escaped, aliased, changed = set[int](), set[int](), set[int](), set[int]()
        for (at, size), values, decides in self._stores():
            aliased.update(range(at, at + _LARGEST_OBJECT) if size < 0 else ())
            # A list's head looks like an array of pointers, so that does not take in the variables that follow it.
            overridden.update(knowledge.record_at(at) if -self.layout.word_size < size < 0 else ())
            escaped.update(range(at, at + 4) if size == 0 else ())
            for value in values:
                if value.marks & ANSWER or not value.unknown or decides:
                    plain = Value(value.ones, value.unknown, value.marks & (ANSWER | ADDRESS))
                    for word in self._words(at, size):
                        stored.setdefault(word, {}).setdefault((at, size), set()).add(plain)
                else:
                    overridden.update(range(at, at + size))
        for word, writers in self._writers.items():
            if not self._unread.isdisjoint(writers):
                overridden.update(range(word, word + 8))
            overridden.update(byte for writer in writers for byte in self._predicated(writer, word))
        for word, places in stored.items():
            old = knowledge.stores.get(word, {})
            new = {at: self._joined(word, at[1], old.get(at, frozenset()) | values) for at, values in places.items()}
            if old | new != old:
                knowledge.stores[word] = old | new
                self._changes[word] += 1
                changed.add(word)
        learnt = (knowledge.overridden, overridden), (knowledge.escaped, escaped), (knowledge.aliased, aliased)
        for known, found in learnt:
            changed.update(map(word_of, (found & knowledge.tracked) - known))
            known |= found & knowledge.tracked
        if changed:
            knowledge.note_change(changed)

    def _predicated(self, writer: int, word: int) -> Iterator[int]:
        """The bytes that it stores to by name, where the interpreter lost the address to 32-bit Arm's conditions."""
        if self.layout.arch == "arm" and (found := self.examined.get(writer)) and not found.decides:
            missed = set(range(word, word + 8)).difference(at for at, _ in found.stores)
            yield from (at for at in missed if (at, Use.WRITE) in self.links.references(writer))

    def _stores(self) -> Iterator[tuple[tuple[int, int], Iterable[Value], bool]]:
        """To the tracked variables, each with whether its function tests the CPU."""
        yield from ((place, values, True) for place, values in self._given.items())
        for function, found in list(self.examined.items()):
            own = {place: values for place, values in found.stores.items() if self._words(*place)}
            if not own or not self.program.known(function) or self._is_never_called(function):
                continue
            if not self._is_left_to_callers(function, found, own.values()):
                for place, values in own.items():
                    for word in self._words(*place):
                        self._writers[word].add(function)
                    yield place, values, found.decides

    def _words(self, at: int, size: int) -> list[int]:
        """The tracked words that a store may touch."""
        end = at + (_LARGEST_OBJECT if size < 0 else max(size, 1))
        return [word for word in range(word_of(at), end, 8) if word in self._writers]

    def _joined(self, word: int, size: int, values: frozenset[Value]) -> frozenset[Value]:
        if self._changes[word] < _CHANGES_BEFORE_WIDENING:
            return values
        joined = reduce(either, values)._replace(origins=frozenset())
        return frozenset([joined if joined.marks & CPU or not joined.unknown else part_of(UNKNOWN, 0, size)])

    def _is_never_called(self, function: int) -> bool:
        """Such as one that parses a variable of the environment."""
        callers = [*map(self.program.known, filterfalse(self.links.is_dead, self.links.callers(function)))]
        if not callers or not self.links.is_private(function):
            return self.links.is_dead(function)
        names = {function, *self.links.lead_ins(function)}
        return all(c and not c.cut and names.isdisjoint([*c.uses, *c.returned, *c.followed]) for c in callers)

    def _is_left_to_callers(self, function: int, found: Summary, stores: Iterable[Iterable[Value]]) -> bool:
        """A plain setter stores only where it is called, and what it is given."""
        program = self.program
        passed = any(inputs_of(value) for values in stores for value in values)
        if function not in program.setters:
            program.followed.add(function)
            if found.consults and not passed:
                return False
            program.setters.add(function)
            callers = self.links.users(function, function + 1)
            program.forget(lambda _, other: function in other.followed)
            self._examine(callers if passed else ())
        callers = self.links.users(function, function + 1)
        sizes = (program.census.end_of(caller) - caller for caller in callers if not program.known(caller))
        if not (self.links.is_private(function) and callers <= program.consulting and self._affords(sum(sizes) // 4)):
            return False
        self._examine(callers, optional=False)
        current = filter(None, map(program.known, callers))  # the others are examined again
        return not any(function in other.uses and other.uses[function].escapes for other in current)

    def _is_part_of_callers(self, function: int) -> bool:
        callers = [self.examined.get(caller) for caller in self.links.callers(function)]
        return bool(callers) and self.links.is_private(function) and all(c and function in c.followed for c in callers)

    def _update_fields(self) -> None:
        fields: dict[tuple[int | None, int, int], Value] = {}
        for function, found in self.examined.items():
            by_callers = bool(found.fields) and self._is_part_of_callers(function)
            for (base, offset, size), value in found.fields.items():
                if by_callers and isinstance(base, Input) and isinstance(base.root.at, str):
                    continue  # each caller stores it again, unless the object is in its own frame
                held = base.at if isinstance(base, Input) and base.parent is None else found.owners.get(base or FRAME)
                per_thread = isinstance(held, int) and self.layout.is_fixed(held) and held not in self.layout.imports
                for owner in () if per_thread else {None, held if isinstance(held, int) else None}:
                    fields[owner, offset, size] = either(fields.get((owner, offset, size), value), value)
        # A zero that merely comes after a test is no answer, unless the object is one that a variable stands for.
        numbers = {key: value for key, value in fields.items() if is_informative(value) and not any(value.pointees())}
        fields = {key: v for key, v in numbers.items() if v.marks & (CPU | OUTCOME) & ~CHOSEN or key[0] is not None}
        for (owner, offset, size), value in numbers.items():  # one store may set several fields
            for part in (part for part in (1, 4) if part <= size and not value.unknown):
                parts = ((at, part_of(value, at, part)) for at in range(0, size, part))
                fields = {(owner, offset + at, part): v for at, v in parts if 0 < v.ones < 256} | fields
        old = self.knowledge.fields
        if changed := [
            ~key[1] for key in fields.keys() | old.keys() if fields.get(key, UNKNOWN)[:2] != old.get(key, UNKNOWN)[:2]
        ]:
            self.knowledge.fields = fields
            self.knowledge.note_change(changed)

    def _announce(self) -> None:
        """Examines the readers of the variables that turn out to hold an answer. One with too many is given up."""
        for word in sorted(self._writers.keys() - self._announced):
            places = self.knowledge.stores.get(word) or [(at, 1) for at in range(word, word + 8)]
            options = (self.knowledge.options(*place) for place in places)
            answers = [
                found for found in options if found and all(v.marks & ANSWER and is_informative(v) for v in found)
            ]
            if not answers:
                continue
            self._announced.add(word)
            takers = self._by_base(word)
            if 2 * sum(self.program.census.end_of(f) - f for f in takers - self.examined.keys()) < self.program.budget:
                self._examine(takers, optional=False)
                self._examine(self.links.users(word, word + 8))
            else:
                self.knowledge.overridden.update(range(word, word + 8))
                self.knowledge.note_change([word])

    def _environment(self) -> None:
        """A name that is put together at run time may be that of any variable."""
        callers = filterfalse(self.links.is_dead, self.links.calling(SETS_VARIABLE.__contains__))
        setters = list(chain.from_iterable(map(self.links.entries, callers)))
        for found in map(self.program.summary, sorted(setters)):
            self.knowledge.names_set |= (found and found.names_set) or {None}
        self.program.forget(lambda *_: bool(setters))

    def _after_constructors(self) -> None:
        """Assumption: a constructor that sets a variable runs before the code that reads it."""
        program, knowledge = self.program, self.knowledge
        starts = [start for start, root in self.layout.roots.items() if root is Root.CONSTRUCTOR]
        program.allowance = program.budget
        setting = program.followed & program.consulting
        near = setting.union(*(self.links.users(function, function + 1) for function in setting))
        for start in filter(near.__contains__, starts):
            found = program.summary(start, Context(pristine=True))
            cells = found.end.memory.get(None, {}) if found and found.end else {}
            own = {
                word
                for word in map(word_of, cells)
                if found and self._writers.get(word, {0}) & self._storing(word) <= {start, *found.followed}
            }
            alone = found and (found.reads & self._writers.keys()) <= own
            for at, (size, value) in cells.items():
                is_set = value is not STALE and not value.marks & INITIAL and at not in self.layout.thread_block
                if at in knowledge.tracked and is_set:
                    knowledge.set_at_start.update(range(at, at + size))
                    unset = knowledge.as_loaded(at, size) or value
                    program.set_late |= start != starts[0] and is_informative(value) and unset[:2] != value[:2]
                    if alone and word_of(at) in own and is_informative(value):
                        others = {
                            place: values
                            for place, values in knowledge.stores.get(word_of(at), {}).items()
                            if not at <= place[0] < at + size
                        }
                        knowledge.stores[word_of(at)] = others | {
                            (at, size): frozenset([Value(*value[:2], value.marks & ~INITIAL | CHOSEN)])
                        }
            knowledge.note_change(map(word_of, cells))

    def _storing(self, word: int) -> set[int]:
        return {
            f
            for f, found in self.examined.items()
            if any(size and word in self._words(at, size) for at, size in found.stores)
        }
