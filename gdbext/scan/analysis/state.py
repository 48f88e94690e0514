"""The abstract state on one path through a function: what its loads give, and what its stores change."""

from functools import lru_cache, reduce
from typing import Protocol

from gdbext.isa.machine import STALE, part_of
from gdbext.isa.values import (
    ADDRESS,
    FRAME,
    MASK,
    UNKNOWN,
    Base,
    Input,
    Inside,
    Returned,
    Value,
    either,
    symbol,
)
from gdbext.scan.analysis.knowledge import CROWDED, word_of
from gdbext.scan.analysis.path import NOWHERE, PathState, Walk, inputs_of
from gdbext.scan.analysis.summary import ANSWER, ASSUMED, CASE, CHOSEN, CPU, INITIAL

__all__ = ["State", "value_of"]

_MOST_FORKS, _MOST_CASES = 2, 2048
_MOST_OPEN_BITS = 3


class Loader(Walk, Protocol):
    """What loads need of the interpreter."""

    forks: "list[State]"
    """Copies, each of which is to run its instruction again with another value for a load."""

    def is_at_switch(self, pc: int) -> bool: ...

    def is_preset(self, address: int, size: int) -> bool: ...

    def resolved(self, pointer: Value, state: "State") -> Value: ...


@lru_cache(1 << 16)
def value_of(source: Input, word_size: int) -> Value:
    found = symbol(source)
    return found if source.size in (0, word_size) else part_of(found, 0, source.size)


class State(PathState):
    walk: Loader

    def unwritten(self, base: Base | None, at: int, size: int) -> Value:
        knowledge, summary = self.walk.knowledge, self.walk.summary
        if base is None:
            found = None if at in knowledge.tracked else knowledge.constant(at, size)
            stale = bool(self.overlapping(None, at, size))  # some of the paths that come here have set it
            pristine = self._is_pristine(at, size) and not stale
            if found and not (pristine and found.marks & ASSUMED):
                if not found.marks & ADDRESS:
                    return found
                return self.walk.resolved(self.named(found) if knowledge.layout.is_fixed(at) else found, self)
            summary.reads.add(word_of(at))
            options, first = knowledge.options(at, size), knowledge.as_loaded(at, size)
            if pristine and first:
                return first.marked(INITIAL | (options[0].marks & ANSWER if options else 0))
            if options:
                summary.consults = True
                return reduce(either, options)
            found = value_of(Input(at, size), self.word_size)
            found = Value(0, found.unknown, 0, found.origins) if stale else found
            return found._replace(origins=found.origins | {first.ones}) if first and first.marks & ADDRESS else found
        if base is FRAME and at < 0:
            return part_of(UNKNOWN, 0, size)
        if isinstance(base, Returned):
            return part_of(UNKNOWN, 0, size) if base.allocated or at < CROWDED else self._field(None, at, size)
        if base.parent and base.parent.parent and base.parent.parent.parent:  # or a list would never end
            summary.leaks.update([base] * (size == self.word_size))
            return self._field(None, at, size)
        if size <= 4 and base == knowledge.gcc_record:
            return part_of(self.ask("__cpu_model", Value(at & ~3 & MASK), UNKNOWN), at & 3, size)
        source = Input(at, size, base)
        if base is not FRAME and not self.joining:
            summary.reads.add(~at)
            owner = base.at if base.parent is None and isinstance(base.at, int) else None
            if found := knowledge.field(owner, at, size) or self._field_of_part(base, at, size):
                return found._replace(origins=frozenset([source]))
        return value_of(source, self.word_size)

    def _field_of_part(self, base: Base, at: int, size: int) -> Value | None:
        """A compiler that has formed the address of an inner object may still count from the outer one."""
        knowledge = self.walk.knowledge
        if at < CROWDED or not knowledge.fields:
            return None
        held = (*self.registers.values(), *(value for _, value in self.memory.get(FRAME, {}).values()))
        offsets = sorted({at - value.offset for value in held if value.base == base and value.offset})
        return next(filter(None, (knowledge.field(None, offset, size) for offset in offsets)), None)

    def _field(self, owner: int | None, offset: int, size: int) -> Value:
        self.walk.summary.reads.add(~offset)
        return (not self.joining and self.walk.knowledge.field(owner, offset, size)) or part_of(UNKNOWN, 0, size)

    def load(self, pointer: Value, offset: int, size: int) -> Value:
        if pointer.base is not None:
            return self.read(pointer.base, pointer.offset + offset, size)
        if (at := self.place(pointer, offset)) is None:
            return self._load_anywhere(pointer, offset, size)
        options = self.walk.knowledge.options(at, size)
        if len(options) > 1 and self._is_open(at, size) and self.forked < _MOST_FORKS:
            # Each value gets a path of its own, so that a test for the initial one tells them apart.
            self.walk.summary.decisive.add(Input(at, size))
            self.walk.summary.reads.add(word_of(at))
            self.walk.summary.consults, self.forked = True, self.forked + 1
            for option in reversed(options):
                state = self if option is options[0] else self.copy()
                state.write(None, at, size, option)
                self.walk.forks += [state] * (state is not self)
        return self.read(None, at, size).marked(pointer.marks & ~ADDRESS)

    def _is_open(self, at: int, size: int) -> bool:
        cell = self.memory.get(None, {}).get(at)
        if cell and cell[0] == size:
            return cell[1] is STALE or bool(cell[1].marks & INITIAL and cell[1].unknown and not self.pristine)
        return not self._is_pristine(at, size) and not self.overlapping(None, at, size)

    def _is_pristine(self, at: int, size: int) -> bool:
        return self.pristine and not self.walk.is_preset(at, size)

    def _load_anywhere(self, pointer: Value, offset: int, size: int) -> Value:
        if self.case is not None:
            found, self.case = self.case, None
            return found
        knowledge, summary = self.walk.knowledge, self.walk.summary
        tables = [origin + offset for origin in pointer.origins if isinstance(origin, int)]
        if not tables:
            moved = (Inside(at.offset + offset) if isinstance(at, Inside) else at for at in pointer.origins)
            pointer = pointer._replace(origins=frozenset(moved))
            if pointer.origins and size >= self.word_size:
                self.escape(pointer)
            first = min((at.offset for at in pointer.origins if isinstance(at, Inside)), default=NOWHERE)
            if any(at >= first and cell[1].marks & CPU for at, cell in self.memory.get(FRAME, {}).items()):
                summary.decisive.update(inputs_of(pointer))  # it picks among the registers of CPUID
                return Value(0, (1 << 8 * size) - 1, CPU, frozenset(inputs_of(pointer)))
            return self._field(None, offset, size)
        summary.decisive.update(inputs_of(pointer))
        few = [at + offset for at in pointer.numbers()] if pointer.unknown.bit_count() <= _MOST_OPEN_BITS else []
        if len(tables) == 1 and knowledge.layout.is_constant(tables[0]) and self.walk.is_at_switch(self.pc):
            rows = (at for at in self._table(tables[0], size, -offset) if at in few or not few)
            loaded = filter(None, (knowledge.as_loaded(at, size) for at in rows))
            cases = [case.marked(pointer.marks | CASE) for case in dict.fromkeys(loaded)]
            for case in cases[1:]:
                self.walk.forks.append(self.copy())
                self.walk.forks[-1].case = case
            return cases[0] if cases else UNKNOWN
        if few:
            return reduce(either, (self.read(None, at, size) for at in few)).marked(pointer.marks)
        summary.reads.update(map(word_of, tables))
        row = Value(0, 1, 0, frozenset(tables).union(pointer.pointees()) if size >= self.word_size else frozenset())
        if not all(isinstance(at, int) and self._lists_functions(at) for at in row.origins):
            self.escape(row)
            row = UNKNOWN
        answers = any(table in knowledge.tracked for table in tables)
        return Value(0, (1 << 8 * size) - 1, CPU * answers, row.origins.union(inputs_of(pointer)))

    def _lists_functions(self, table: int) -> bool:
        """Whether all its pointers are to code. A row then stands for the table, which escapes only if the row does."""
        links, layout = self.walk.knowledge.links, self.walk.knowledge.layout
        if not (layout.is_constant(table) and links.points_at_code(table)):
            return False
        slots = filter(layout.pointers.__contains__, self._table(table, self.word_size, 0))
        return all(links.points_at_code(slot) or layout.is_fixed(slot) for slot in slots)

    def _table(self, start: int, size: int, bias: int) -> range:
        """A jump table ends where the next address that code takes is. Its index may count from `bias` bytes."""
        start += max(bias, 0)
        limit = start + size * _MOST_CASES
        links = self.walk.knowledge.links
        named = (at for at, _ in links.census.mentions.of(start + 1, limit) if links.object_start(at, 1) == at)
        return range(start, next(named, limit), size)

    def store(self, pointer: Value, offset: int, size: int, value: Value) -> None:
        base, at, summary = pointer.base, self.place(pointer, offset), self.walk.summary
        if self.tested and not value.unknown:
            value = value.marked(CHOSEN)
        if base is FRAME and at is not None and at < self.exposed:
            self.pushed |= offset == -size and bool(value.marks & ADDRESS or value.base is FRAME)
            return self.write(base, at, size, value)
        layout = self.walk.knowledge.layout
        if value.origins or value.marks & ADDRESS or value.base is FRAME:
            self.escape(value)
            summary.kept.update(inputs_of(value))
        thread_local = any(isinstance(o.at, int) and layout.is_fixed(o.at) for o in inputs_of(pointer) if not o.parent)
        thread_local |= base is None and (at or 0) in layout.thread_block
        self.busy |= base is not FRAME and (at is not None or bool(pointer.origins)) and not thread_local  # errno
        if (
            base is not FRAME
            and (base is not None or at is None)
            and value.marks & ANSWER
            and value.unknown != (1 << 8 * size) - 1
        ):
            key = base, offset if at is None else at, size
            if key[1] >= 0 and not pointer.marks & CPU:  # else it is counted from the thread pointer
                summary.fields[key] = either(summary.fields.get(key, value), value)
        in_variable = base is None and (at is not None or any(isinstance(origin, int) for origin in pointer.origins))
        # Assumption: of Go's objects only the table for GODEBUG points at answers, and the environment is empty.
        for target in value.pointees() if in_variable or not (base is FRAME or layout.has_go) else ():
            if isinstance(target, int) and not layout.is_constant(target):
                summary.reads.add(word_of(target))
                if target in self.walk.knowledge.tracked:  # any code may now write to it through that pointer
                    self.forget_target(Value(target, 0, ADDRESS))
        if at is None or not (base in (None, FRAME) or (isinstance(base, Returned) and base.allocated)):
            self.forget_escaped(told_to_callers=isinstance(base, Input) and at is not None)
        if at is None:
            return self._store_anywhere(pointer, offset, size)
        if base is None:
            value = value._replace(marks=value.marks & ~INITIAL) if value.marks & INITIAL else value
            summary.stores.setdefault((at, size), set()).add(value)
            if at in self.walk.knowledge.tracked:
                summary.decisive.update(inputs_of(value))
            if value.base is not None:
                summary.owners[value.base] = at
        elif isinstance(base, Input) and base is not FRAME:
            summary.written.add(Input(at, size, base))
        return self.write(base, at, size, value)

    def _store_anywhere(self, pointer: Value, offset: int, size: int) -> None:
        if self.caught:  # where an exception lands, the function's arguments are lost, so it may be any of them
            self.walk.summary.overwrites = True
        for origin in pointer.origins:
            if isinstance(origin, Inside):
                self._expose(origin.offset + offset)
                self.forget(FRAME, self.exposed)
            elif isinstance(origin, Input):
                self.walk.summary.leaks.add(origin)
                self.forget(origin)
            elif not self.walk.knowledge.layout.is_constant(origin):
                self.walk.summary.stores.setdefault((origin + offset, -size), set())
                self.forget_all()
