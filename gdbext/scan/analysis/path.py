"""What one path through a function has tested, given away and lost track of."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import Protocol

from gdbext.isa.ir import REJECTED
from gdbext.isa.machine import STALE, AbstractMachine, part_of
from gdbext.isa.tracing import Tracer
from gdbext.isa.values import (
    ADDRESS,
    FRAME,
    UNKNOWN,
    UNSEEN,
    Base,
    Input,
    Inside,
    Returned,
    Value,
    choices,
    either,
)
from gdbext.scan.analysis.code import Controlled
from gdbext.scan.analysis.knowledge import Knowledge, word_of
from gdbext.scan.analysis.summary import ANSWER, ASSUMED, CHOSEN, CPU, FIELD, INITIAL, OUTCOME, Edge, Summary

__all__ = ["NOWHERE", "STACK_ARGUMENTS", "PathState", "Walk", "inputs_of", "may_point"]

NOWHERE, _ANY_WORD = 1 << 62, (1 << 32) - 1
STACK_ARGUMENTS = 8
"""So many words have names in a summary. One that leaks the last of them leaks all that follow."""
_ARGUMENT_GAP = 32
"""More than a `long double`, whose store is not followed, and its padding."""
_KEPT = CPU | FIELD | OUTCOME & ~CHOSEN


class Walk(Protocol):
    """What a path needs of the interpreter that runs it."""

    knowledge: Knowledge
    summary: Summary
    tracer: Tracer
    holders: set[int]
    linked: int | None
    """In an object file, the address that the instruction refers to, until that is taken."""

    def is_a_case(self, address: int) -> bool: ...

    def trusts_fields(self) -> bool: ...


def inputs_of(value: Value) -> list[Input]:
    return [origin for origin in value.origins if isinstance(origin, Input)]


def may_point(value: Value) -> bool:
    """Whether it is an address or a symbol, or comes from one."""
    return bool(value.marks & ADDRESS or value.base or value.origins)


class PathState(AbstractMachine):
    def __init__(self, walk: Walk, word_size: int, pristine: bool) -> None:
        super().__init__(word_size)
        self.walk, self.pristine = walk, pristine
        self.exposed = NOWHERE
        """From this offset up, other code may have pointers into the frame."""
        self.region: Controlled | None = None
        """What the outermost test of the CPU controls, while the path is within that."""
        self.pushed = False
        """It has pushed an address."""
        self.busy = False
        """As in `Summary`."""
        self.caught = False
        """It has entered a `catch` block."""
        self.doubt: int | None = None
        self.sure = False
        """The last branch could go only one way."""
        self.asked = False
        """It has looked at an answer since its loop last went round."""
        self.forked = 0
        """How many loads have split the path since the last place where paths meet."""
        self.round = 0
        """Counts the iterations of loops that are unrolled. States of different rounds are kept apart."""
        self.joining = False
        """A field that only one side of a join has set is not assumed to hold an answer on the other."""
        self.case: Value | None = None
        """The entry of a jump table that the next load gives."""

    @property
    def tested(self) -> bool:
        return self.region is not None

    def leave(self, region: Controlled) -> None:
        """What either side of a test may set depends on the answer, even where this side left it alone."""
        self.region = None
        for name in self.registers.keys() & region.writes:
            if name and not self[name].unknown:
                self[name] = self[name].marked(OUTCOME)
        for base in (FRAME, None) if None in region.writes else ():
            for at, (size, value) in self.memory.get(base, {}).items():
                if not (value.unknown or value.marks & (ANSWER | INITIAL)):
                    self.memory[base][at] = size, value.marked(CHOSEN)
                    if base is None:
                        self.walk.summary.stores.setdefault((at, size), set()).add(value.marked(CHOSEN))

    def merge(self, other: "PathState", widen: bool = False) -> bool:
        before = self.exposed, self.pristine, self.busy, self.caught
        self.joining = other.joining = True
        changed = super().merge(other, widen)
        self.joining = other.joining = False
        self.exposed, self.round = min(self.exposed, other.exposed), max(self.round, other.round)
        self.pristine, self.sure = self.pristine and other.pristine, self.sure and other.sure
        self.caught |= other.caught
        self.region, self.busy = self.region or other.region, self.busy or other.busy
        return changed or before != (self.exposed, self.pristine, self.busy, self.caught)

    def widened(self, old: Value, joined: Value) -> Value:
        """Inputs that keep flowing into a loop's variable count as given away, and are not followed further."""
        if joined.marks & CPU or (joined.marks & (ANSWER | FIELD) and joined.unknown < 256) or choices(joined):
            return joined
        added = set(inputs_of(joined)) - old.origins
        self.walk.summary.leaks.update(added)
        marks = joined.marks & (old.marks | UNSEEN) if joined.unknown else joined.marks
        return super().widened(old, joined._replace(marks=marks, origins=joined.origins - added))

    def edge(self, escapes: bool = False, marks: int = 0) -> Edge:
        return Edge(self.pc, None, escapes, self.tested or bool(marks & ANSWER), self.doubt)

    def truth(self, condition: Value) -> bool | None:
        marks, summary = condition.marks, self.walk.summary
        truth = condition.truth
        if marks & FIELD and truth is not None and (marks & ANSWER or self.walk.trusts_fields()):
            summary.assumed.update(inputs_of(condition))
        elif marks & FIELD and truth is not None:
            truth = None  # and its field must not pick the case of a switch that follows
            self.registers = {name: value for name, value in self.registers.items() if not value.marks & FIELD}
        if marks & ASSUMED and not marks & ANSWER:
            truth = None
        if truth is None or marks & UNSEEN:  # a caller may know that the input is that kernel
            summary.decisive.update(inputs_of(condition))
        if truth is not None and marks & ANSWER:
            self.asked = summary.decides = True
        return truth

    def select(self, condition: Value, if_so: Value, if_not: Value) -> Value:
        if condition.marks & FIELD and not (if_so.unknown or if_not.unknown or (if_so.marks | if_not.marks) & ADDRESS):
            return super().select(condition, if_so, if_not)  # it only computes another flag from the field
        if condition.unknown:
            picks_address = (if_so.marks | if_not.marks) & ADDRESS
            self.walk.summary.decisive.update(inputs_of(condition) if picks_address else ())
        elif self.truth(condition) is None:
            condition = Value(0, 1)
        return super().select(condition, if_so, if_not)

    def address(self, number: int) -> Value:
        linked, self.walk.linked = self.walk.linked, None
        return self.named(super().address(number if linked is None else linked))

    def named(self, address: Value) -> Value:
        """By an instruction or the GOT.

        Assumption: no pointer equals a kernel's address, unless that was given away, which is a finding already.
        """
        return address.marked(UNSEEN) if address.ones in self.walk.holders else address

    def immediate(self, number: int) -> Value:
        layout = self.walk.knowledge.layout
        return Value(number, 0, ADDRESS * (layout.absolute and number in layout.extent))

    def ask(self, question: str, first: Value, second: Value) -> Value:
        self.asked = self.walk.summary.consults = True
        ones, unknown = self.walk.knowledge.answers.to(question, first.number, second.number)
        self.walk.summary.questions.update(inputs_of(first))
        self.walk.summary.decisive.update(inputs_of(second) if unknown == _ANY_WORD and not first.unknown else ())
        return Value(ones, unknown, CPU, frozenset(inputs_of(first) + inputs_of(second) if unknown else ()))

    def escape(self, value: Value) -> None:
        """Gives it to code or memory that is not followed."""
        summary = self.walk.summary
        summary.leaks.update(inputs_of(value))
        for pointee in value.pointees():
            if isinstance(pointee, Inside):
                self._expose(pointee.offset)
                if pointee.offset >= 0:  # it points at the arguments, as a `va_list` does
                    *named, last = self.stack_arguments()
                    summary.leaks.update([last, *(word for word in named if int(word.at) >= pointee.offset)])
            elif self.walk.is_a_case(pointee):
                continue
            elif pointee not in summary.uses or not summary.uses[pointee].escapes:
                summary.uses[pointee] = self.edge(True, value.marks)

    def stack_arguments(self) -> list[Input]:
        """As a callee names them."""
        first, size = self.walk.tracer.return_address_bytes, self.word_size
        return [Input(first + size * n, size, FRAME) for n in range(STACK_ARGUMENTS)]

    def later_arguments(self) -> Iterator[Value]:
        """At a call, the pointers after those. Assumption: they end where `_ARGUMENT_GAP` bytes are unwritten."""
        tracer, size = self.walk.tracer, self.word_size
        stack = self[tracer.stack]
        first = end = stack.offset + tracer.return_address_bytes + size * STACK_ARGUMENTS
        for at, (length, value) in sorted(self.memory.get(FRAME, {}).items()) if stack.base is FRAME else ():
            if first <= at < end + _ARGUMENT_GAP:
                end = at + length
                if may_point(value) and not self._is_saved_register(value):
                    yield value

    def kept_across_call(self) -> Iterator[Value]:
        """The addresses and inputs in the frame and in the preserved registers, but for the caller's own registers."""
        cells = (value for _, value in self.memory.get(FRAME, {}).values())
        for value in chain(map(self.__getitem__, self.walk.tracer.preserved), cells):
            if may_point(value) and not self._is_saved_register(value):
                yield value

    def meant(self, register: str) -> Value:
        """Assumption: what a conditional move passed over is not an argument or a result, but merely left there."""
        value, rejected = self[register], self.registers.get(REJECTED + register)
        if rejected is None or not (value.unknown or value == rejected):
            return value
        return value._replace(origins=value.origins.difference(rejected.pointees())) if value.unknown else UNKNOWN

    def _expose(self, offset: int) -> None:
        if offset < self.exposed:
            old, self.exposed = self.exposed, offset
            for at, (_, value) in list(self.memory.get(FRAME, {}).items()):
                if offset <= at < old and not self._is_saved_register(value):
                    self.escape(value)
                    if value.marks & ADDRESS:  # as among the arguments of `sscanf`
                        self.forget_target(value)

    def _is_saved_register(self, value: Value) -> bool:
        return value.base is not FRAME and isinstance(value.base, Input) and value.base.at in self.walk.tracer.preserved

    def forget(self, base: Base, start: int = -NOWHERE) -> None:
        """The numbers in an object, which other code may change. Assumption: it leaves answers and pointers alone."""
        cells = self.memory.get(base, {})
        fields = self.walk.knowledge.fields
        end = 0 if base is FRAME and start < 0 else NOWHERE  # the arguments are no part of a local object
        own = not end or (isinstance(base, Returned) and base.allocated)  # where no cell means an unknown value
        for at, (size, value) in [item for item in cells.items() if start <= item[0] < end]:
            if value.base is FRAME or (isinstance(value.base, Returned) and value.base.allocated):
                cells[at] = size, value.marked(ASSUMED)  # as a string's pointer to its own small buffer
            elif value.base or value.marks & _KEPT or (value.marks & CHOSEN and (None, at, size) in fields):
                continue
            elif own and not value.origins:
                del cells[at]
            elif value.unknown != (mask := (1 << 8 * size) - 1):
                # An address that the caller put there may still be there, and nothing has given it away.
                cells[at] = size, Value(0, mask, 0, frozenset(inputs_of(value)).union(() if own else value.pointees()))

    def forget_target(self, pointer: Value) -> None:
        """What may be written through a pointer that has been given away."""
        if pointer.base is not None:
            if cell := self.memory.get(pointer.base, {}).get(pointer.offset):
                self.memory[pointer.base][pointer.offset] = cell[0], part_of(UNKNOWN, 0, cell[0])
            self.forget(pointer.base, pointer.offset)
        elif pointer.marks & ADDRESS and not self.walk.knowledge.layout.is_constant(pointer.ones):
            self.pristine = False
            self.walk.summary.stores.setdefault((pointer.ones, 0), set())
            self.memory.get(None, {}).pop(pointer.ones, None)

    def forget_escaped(self, told_to_callers: bool = False) -> None:
        """The variables that a store through a pointer of unknown target may change. A caller may know the target."""
        self.walk.summary.strays |= not told_to_callers
        if cells := self.memory.get(None):
            self.walk.summary.reads.update(map(word_of, cells))
            for at in self.walk.knowledge.escaped.intersection(cells):
                cells[at] = cells[at][0], part_of(UNKNOWN, 0, cells[at][0])

    def forget_frame(self) -> None:
        self._expose(-NOWHERE)
        self.forget_all()

    def forget_all(self) -> None:
        """After code of this file that was not followed. A variable that was set does not become unset."""
        self.pristine, self.walk.summary.dirty = False, True
        for base in self.memory:
            if base is not None:
                self.forget(base, self.exposed if base is FRAME else -NOWHERE)
        self.memory[None] = self._answers_later()

    def after_library_call(self) -> None:
        """It may have called back, or a signal's handler may have run."""
        self.walk.summary.calls_out = True
        if not self.pristine and self.memory.get(None):
            self.memory[None] |= self._answers_later()

    def _answers_later(self) -> dict[int, tuple[int, Value]]:
        """The tracked variables that have been set, once any of their writers may have run again."""
        kept = {}
        self.walk.summary.reads.update(map(word_of, self.memory.get(None, ())))
        for at, (size, value) in self.memory.get(None, {}).items():
            if value is not STALE and not value.marks & INITIAL and (options := self.walk.knowledge.options(at, size)):
                kept[at] = size, reduce(either, (other for other in options if not other.marks & INITIAL), value)
        return kept

    def collect_garbage(self, handed_back: set[Base | None]) -> None:
        """On return: of the frame and the objects that calls made, keeps what the caller can get at in one step."""
        memory = {base: cells for base, cells in self.memory.items() if not isinstance(base, Returned)}
        memory[FRAME] = {at: cell for at, cell in memory.get(FRAME, {}).items() if at >= 0}
        held = {value.base for cells in memory.values() for _, value in cells.values()}
        made = (base for base in self.memory if isinstance(base, Returned))
        kept = (base for base in made if base in handed_back or (base.allocated and base in held))
        self.memory = memory | {base: self.memory[base] for base in kept}
