"""Between a caller's terms and its callee's: the inputs that go in, and the state that comes back."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gdbext.isa.machine import STALE, AbstractMachine, part_of
from gdbext.isa.tracing import Tracer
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
    add,
    symbol,
)
from gdbext.scan.analysis.knowledge import CROWDED, word_of
from gdbext.scan.analysis.path import inputs_of
from gdbext.scan.analysis.state import State, value_of
from gdbext.scan.analysis.summary import ANSWER, CHOSEN, CPU, FIELD, INITIAL, Context, Summary

__all__ = ["Actuals", "Handback", "is_informative", "variables_of"]

_BYTE = 0xFF


def is_informative(value: Value) -> bool:
    """More is known of it than that it is narrow."""
    return bool(value.ones or not value.unknown or value.unknown & value.unknown + 1)


def variables_of(state: State) -> Iterator[tuple[Input, Value]]:
    for at, (size, value) in state.memory.get(None, {}).items():
        source = Input(at, size)
        plain = value.base is None and value is not STALE
        yield source, _portable(value) if plain else STALE if value is STALE else value_of(source, state.word_size)


def _portable(value: Value) -> Value:
    """Without what has a meaning only in the caller."""
    return Value(*value[:3], frozenset(origin for origin in value.origins if isinstance(origin, int)))


class Actuals:
    """A callee's inputs, in its caller's terms."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._values: dict[Input, Value] = {}

    def __getitem__(self, source: Input) -> Value:
        if source not in self._values:
            state = self.state
            if isinstance(source.at, str):
                found = state.meant(source.at)
            elif source.parent is None:
                cell = state.memory.get(None, {}).get(source.at)
                unset = not state.overlapping(None, source.at, source.size) or (cell and cell[1] is STALE)
                found = value_of(source, state.word_size) if unset else state.read(None, source.at, source.size)
            elif (parent := self[source.parent]).base is not None:
                found = state.read(parent.base, parent.offset + source.at, source.size)
            else:
                found = part_of(UNKNOWN, 0, source.size)
            in_object = source.parent not in (None, FRAME) and not (found.marks or found.origins or found.base)
            if in_object and int(source.at) >= CROWDED and not is_informative(found):
                found = state.load(UNKNOWN, int(source.at), source.size)
            self._values[source] = found
        return self._values[source]

    def leaked(self, summary: Summary) -> list[Value]:
        variadic = self.state.stack_arguments()[-1] in summary.leaks
        return [*map(self.__getitem__, summary.leaks), *(self.state.later_arguments() if variadic else ())]

    def are_aliased(self, summary: Summary, context: Context) -> bool:
        """Whether the callee writes to a place that it also knows by another name, which its summary keeps apart."""
        written, end = summary.written, summary.end
        results = [value for cells in end.memory.values() for _, value in cells.values()] if end else []
        results += end.registers.values() if end else ()
        read = chain(summary.decisive, dict(context.inputs), *map(inputs_of, results))
        stored = {at + byte for at, size in summary.stores for byte in range(size)}
        names: dict[tuple[Base | None, int], Input] = {}
        for source in (*written, *(source for source in read if source.parent not in (None, FRAME))):
            pointer = self[source.parent or FRAME]
            if pointer.base is None and (pointer.unknown or not pointer.marks & ADDRESS):
                continue
            first = int(source.at) + (pointer.ones if pointer.base is None else pointer.offset)
            for at in range(first, first + source.size):
                if pointer.base is None and (at in stored or (source in written and word_of(at) in summary.reads)):
                    return True
                other = names.setdefault((pointer.base, at), source)
                if other.parent != source.parent and other in written:
                    return True
        return False

    def worth_passing(self, summary: Summary, known: dict[Input, Value]) -> Iterator[tuple[Input, Value]]:
        """Numbers that decide something, and addresses whose use is to be seen."""
        decisive, knowledge = summary.decisive | summary.questions, self.state.walk.knowledge
        for source in (source for source in summary.assumed.difference(known) if source.parent):
            assumed, value = knowledge.field(None, int(source.at), source.size), self[source]
            if assumed and (value[:2] != assumed[:2] or self.state.pristine) and self._is_set(source):
                yield source, _portable(value)
        for source in decisive | summary.leaks:
            while source and source is not FRAME and source not in known:
                value = self[source]
                if self.state.tested and source in summary.kept and not value.unknown:
                    value = value.marked(CHOSEN)
                decides = source in decisive or value.marks & CPU or (value.marks & CHOSEN and source in summary.kept)
                decides = decides and not (value.marks & INITIAL and value.unknown)
                leads_on = value.marks & ADDRESS and (source in decisive or not knowledge.is_plain_data(value.ones))
                # Of a mask that an answer has limited, it may be just the upper bits that are known.
                partly = value.marks & (ANSWER | FIELD) and (is_informative(value) or value.unknown < _BYTE)
                if leads_on or (decides and (not value.unknown or partly)):
                    yield source, _portable(value)
                source = source.parent  # type: ignore[assignment]

    def _is_set(self, field: Input) -> bool:
        """Whether the caller knows that a field was given something else than an answer."""
        value, pointer = self[field], self[field.parent or FRAME]
        if value.marks & (ANSWER | FIELD) or pointer.base is None:
            return is_informative(value)
        by_variable = (
            isinstance(pointer.base, Input) and pointer.base.parent is None and isinstance(pointer.base.at, int)
        )
        own = pointer.base is FRAME or isinstance(pointer.base, Returned)
        written = self.state.overlapping(pointer.base, pointer.offset + int(field.at), field.size)
        return by_variable or (own and int(field.at) < CROWDED) or bool(written and (own or is_informative(value)))

    def object_of(self, base: Base) -> Value:
        if isinstance(base, Returned):
            return symbol(Returned(hash((self.state.pc, base.site)), base.allocated))
        return self[base]

    def translated(self, value: Value) -> Value:
        if value.base is FRAME:
            return UNKNOWN
        if value.base is not None and (pointer := self.object_of(value.base)).base is not None:
            return add(pointer, Value(value.offset & MASK)) if value.offset else pointer
        if not value.origins:
            return value if value.base is None else UNKNOWN
        origins: set[int | Input | Inside] = {origin for origin in value.origins if isinstance(origin, int)}
        for source in inputs_of(value):
            origins.update(self[source].origins, self[source].pointees())
        return Value(*value[:3], frozenset(origins))


class Handback(NamedTuple):
    state: State
    actual: Actuals
    summary: Summary

    def apply(self, end: AbstractMachine, tracer: Tracer, on_entry: dict[str, Value]) -> None:
        state, actual, summary = self
        # All is worked out before anything changes.
        registers = {}
        for name in state.registers.keys() | end.registers.keys():
            value = end[name]
            if value == on_entry.get(name) or (name in tracer.preserved and not value.marks & CPU):
                registers[name] = state[name]
            elif name in tracer.results or value.marks & CPU:
                registers[name] = actual.translated(value)
        cells = []
        for base, held in end.memory.items():
            pointer = Value(0) if base is None else actual.object_of(base)
            for at, (size, value) in held.items():
                if base is not FRAME or at >= tracer.return_address_bytes:
                    cells.append((pointer, at, size, value if value is STALE else actual.translated(value), base))
        for value in actual.leaked(summary):
            state.escape(value)
            state.forget_target(value)
        for at in (at for at, size in summary.stores if not size):
            state.forget_target(Value(at, 0, ADDRESS))
        if summary.dirty or (isinstance(end, State) and state.pristine > end.pristine):
            state.forget_all()
        if summary.strays:
            state.forget_escaped()
        if summary.calls_out:
            state.after_library_call()
        for pointer, at, size, value, base in cells:
            if base is None:
                state.write(None, at, size, value)
                if value.base is not None:
                    state.walk.summary.owners[value.base] = at
            elif base is FRAME and pointer.base is FRAME:
                state.write(FRAME, pointer.offset + at, size, value)
            else:
                state.store(pointer, at, size, value)
        state.registers = registers
