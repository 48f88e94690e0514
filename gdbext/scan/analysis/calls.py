"""Calls: the context that a callee gets, and how its summary, or the lack of one, changes its caller's state."""

import re
from collections.abc import Generator

from gdbext.isa.machine import part_of
from gdbext.isa.values import ADDRESS, FRAME, MASK, UNKNOWN, Input, Returned, Value, add, choices, derived, symbol
from gdbext.scan.analysis.bindings import Actuals, Handback, is_informative, variables_of
from gdbext.scan.analysis.imports import call_import, sets_handler
from gdbext.scan.analysis.knowledge import LARGEST_RECORD, word_of
from gdbext.scan.analysis.library import LibraryCall
from gdbext.scan.analysis.liveness import Point
from gdbext.scan.analysis.path import STACK_ARGUMENTS, inputs_of, may_point
from gdbext.scan.analysis.program import Analysis
from gdbext.scan.analysis.state import State
from gdbext.scan.analysis.summary import ANSWER, ASSUMED, CPU, FIELD, Calling, Context, Edge, Request, Summary
from gdbext.scan.program.layout import Root

__all__ = ["Caller"]

_REFINEMENTS = 3
"""A callee that is given an address may turn out to need what is there, and so on."""
_THUNK = re.compile(rb"\x8b.\x24\xc3", re.DOTALL)  # mov (%esp),REGISTER; ret
_PAGE = 4096


class Caller:
    def __init__(self, program: Analysis, entry: int, context: Context) -> None:
        self.program, self.entry, self.context = program, entry, context
        self.knowledge, self.layout, self.tracer = program.knowledge, program.layout, program.tracer
        self.word_size, self.holders = self.layout.word_size, program.holders
        self.summary = Summary(self.knowledge.epoch)
        self.forks: list[State] = []
        self.linked: int | None = None
        self.calls_made = 0
        self.held: set[Value] = set()
        """What it keeps across calls, and so still has where an exception lands."""

    def start(self) -> State:
        state = State(self, self.word_size, self.context.pristine)
        state.registers = self._on_entry(self.context)
        for source, value in self.context.inputs:
            if isinstance(source.at, int):
                state.write(source.parent, source.at, source.size, value)
            self.summary.consults |= bool(value.marks & ANSWER)
        if self.layout.roots.get(self.entry) is Root.RESOLVER and self.layout.arch in ("aarch64", "arm"):
            state[self.tracer.arguments[0]] = state.ask("resolver", UNKNOWN, UNKNOWN)
        return state

    def _on_entry(self, context: Context) -> dict[str, Value]:
        return self.program.on_entry | {at: value for (at, *_), value in context.inputs if isinstance(at, str)}

    def is_at_switch(self, pc: int) -> bool:
        return False

    def is_a_case(self, address: int) -> bool:
        return False

    def trusts_fields(self) -> bool:
        return self.program.is_dispatcher(self.entry)

    def is_preset(self, address: int, size: int) -> bool:
        """Whether a resolver or a static program's C library may have set it before the start-up code that is run."""
        return self.context.certain and self.program.is_set_early(address, size)

    def resolved(self, pointer: Value, state: State) -> Value:
        """What the loader puts where the file has a pointer to an IFUNC's resolver."""
        if self.layout.roots.get(pointer.ones) is not Root.RESOLVER:
            return pointer
        found = self.program.summary(pointer.ones)
        if state.pristine and found and found.reads.isdisjoint(map(word_of, state.memory.get(None, ()))):
            found = self.program.summary(pointer.ones, Context(pristine=True))
        if found is None or found.end is None:
            return derived(0, MASK, pointer, pointer)
        self.summary.reads |= found.reads
        chosen = found.end[self.tracer.results[0]]
        return derived(0, MASK, pointer, pointer) if chosen.unknown else Value(chosen.ones, 0, ADDRESS)

    def end_path(self, state: State, leaves: bool = True) -> None:
        self.summary.leaves |= leaves or state.tested
        self.summary.refuses |= state.tested

    def system_call(self, state: State) -> None:
        self.summary.leaves |= state.tested
        self.give_away(state, self._arguments(state))
        state.after_library_call()
        state[self.tracer.results[0]] = UNKNOWN

    def import_called(self, target: Value) -> str | None:
        if isinstance(target.base, Input) and target.base.parent is None and isinstance(target.base.at, int):
            return self.layout.imports.get(target.base.at)
        if target.unknown:
            return None
        links = self.program.links
        return links.import_at(target.ones) or self.program.own_functions.get(links.destination(target.ones))

    def call(self, target: Value, state: State, back: int | None) -> Calling:
        """`back` is the return address, or None for a tail call."""
        stack, pushed = self.tracer.stack, self.tracer.return_address_bytes * (back is not None)
        before = state[stack]
        self.hand_over_to_go(state)
        if pushed:
            state[stack] = add(before, Value(-pushed & MASK))
            if self.word_size == 4 and self._gets_own_address(target, state, back or 0):
                return True
        self.calls_made += 1
        self.held.update(state.kept_across_call() if self.layout.catches and back else ())
        self._drop_dead_arguments(target, state, back)
        returns = yield from self.enter(target, state)
        state[stack], state.busy = before, True
        return returns

    def _drop_dead_arguments(self, target: Value, state: State, back: int | None) -> None:
        returns = () if back is None else (back,)
        starts = tuple(Point(self.program.links.destination(to), self.entry, returns) for to in choices(target))
        for name in self.tracer.arguments if starts and not self.import_called(target) else ():
            if self.may_be_kernel(state[name]) and not self.program.is_live(name, starts):
                state[name] = part_of(UNKNOWN, 0, 4)  # unlike `UNKNOWN`, it shows that the register was set

    def may_be_kernel(self, value: Value) -> bool:
        """Whether it leads to code, in a function that chooses. Only then is it worth asking if a register is live."""
        links, addresses = self.program.links, [at for at in value.pointees() if isinstance(at, int)]
        leads_to_code = any(map(links.leads_to_code, addresses))
        chooses = leads_to_code and (self.summary.consults or self.program.is_dispatcher(self.entry))
        return chooses and not self.layout.has_go

    def hand_over_to_go(self, state: State) -> None:
        """Go passes arguments and results in nearly any register, and on the stack."""
        if self.layout.has_go:
            for value in (*state.registers.values(), *(value for _, value in state.memory.get(FRAME, {}).values())):
                if value.base is not FRAME and not self._is_page(value):
                    state.escape(value)

    def _gets_own_address(self, target: Value, state: State, back: int) -> bool:
        """i386 code calls the next instruction, or a function that only loads its return address."""
        state.store(state["sp"], 0, self.word_size, Value(back, 0, ADDRESS))
        address = target.ones
        if address != back and _THUNK.match(self.layout.read(address, 4)) and self.program.census.function_at(address):
            code = self.program.code(self.program.census.function_at(address) or 0)
            for statement in code.meaning(code.steps[address]).statements if address in code.steps else ():
                statement.run(state)
            state["sp"] = add(state["sp"], Value(self.word_size))
            return True
        return address == back

    def _arguments(self, state: State, by_value: bool = False) -> list[Value]:
        """`by_value` looks on the stack for a structure, even if nothing shows that arguments are there."""
        tracer, size = self.tracer, self.word_size
        found = [state.meant(name) for name in tracer.arguments]
        stack, cells = state[tracer.stack], state.memory.get(FRAME, {})
        first = stack.offset + tracer.return_address_bytes
        overflows = not found or state.pushed or found[-1] not in (UNKNOWN, self.program.on_entry[tracer.arguments[-1]])
        if stack.base is FRAME and not found:
            found = [state.read(FRAME, first + size * n, size) for n in range(STACK_ARGUMENTS // 2)]
        elif stack.base is FRAME and (by_value or overflows):
            saved = {self.program.on_entry.get(name) for name in tracer.preserved - {tracer.stack}}
            on_stack = (cells.get(first + size * n) for n in range(STACK_ARGUMENTS))
            found += (cell[1] for cell in on_stack if cell and may_point(cell[1]) and cell[1] not in saved)
        found += state.later_arguments() if overflows else ()
        if stack.base is FRAME and not stack.offset:  # a tail call passes on its caller's
            found += (state.read(FRAME, int(word.at), size) for word in state.stack_arguments())
        found += map(state.meant, tracer.private_arguments)
        return [*(UNKNOWN if self._is_page(value) else value for value in found), *[UNKNOWN] * 3]

    def _is_page(self, value: Value) -> bool:
        """What `adrp` leaves in a register is half of an address, unless some code goes on to name that one."""
        is_half = value.marks & ADDRESS and self.layout.arch == "aarch64" and not value.ones % _PAGE
        return bool(is_half) and not self.program.links.users(value.ones, value.ones + 1)

    def enter(self, target: Value, state: State) -> Calling:
        program, summary, site = self.program, self.summary, state.pc
        name = self.import_called(target)
        arguments, marks = self._arguments(state, by_value=bool(name)), target.marks
        if self.calls_made == 1:
            summary.first_argument, summary.first_callee = arguments[0].number, target.number
        summary.exits |= sets_handler(self, name, arguments[0], arguments[1], state)
        if name:
            if target.number in program.own_functions:  # it has no name, so it may have been mistaken
                summary.uses.setdefault(target.ones, state.edge(True, marks))
            return (yield from call_import(self, LibraryCall(name, site, arguments), state))
        if not target.unknown:
            target = self.resolved(Value(program.links.destination(target.ones), 0, ADDRESS), state)
        function = None if target.unknown else program.census.function_at(target.ones)
        cells = (cell for value in arguments if value.base for cell in state.memory.get(value.base, {}).values())
        near_test = state.tested or program.is_dispatcher(self.entry) or any(held.marks & ANSWER for _, held in cells)
        near_test = near_test or self.entry in program.consulting
        if function is None:
            summary.decisive.update(inputs_of(target))
            options = sorted(at for at in target.origins if at in program.followed and at not in self.layout.roots)
            for option in options:
                yield from self.enter(Value(option, 0, ADDRESS | marks), state.copy())
            state.escape(target._replace(origins=target.origins.difference(options)))
        elif program.follows(function, self.context, near_test, any(self._matters(v, state) for v in arguments)):
            if (returns := (yield from self._follow(target.ones, state, marks))) is not None:
                # A writable table may start with stubs that only fail. The plain row's probe, which says yes, is none.
                if state[result := self.tracer.results[0]].number != 1:
                    state[result] = state[result].marked(marks & ASSUMED)
                return returns
        else:
            summary.skipped.add(function)
            summary.exits |= function in program.exiting
        if function is not None:
            summary.uses.setdefault(target.ones, state.edge(True, marks))
            if self.context.certain and (state.tested or program.never_returns(target.ones)):
                summary.leaves = True  # it may be how the program refuses to run
        self.skip_call(state, arguments)
        return True

    def skip_call(self, state: State, arguments: list[Value]) -> None:
        self.give_away(state, arguments)
        self.summary.overwrites |= state.caught
        state.forget_all()
        self.clobber(state, symbol(Returned(state.pc)))

    def _matters(self, value: Value, state: State) -> bool:
        """An answer or its address; or a table of functions, which may merely be left in the register."""
        if value.marks & ADDRESS:
            is_table = self.program.links.points_at_code(value.ones) and self.program.is_dispatcher(self.entry)
            record = range(value.ones, value.ones + (1 if value.ones % 4 else LARGEST_RECORD))
            return is_table or not self.knowledge.tracked.isdisjoint(record)
        if value.base is not None and (cell := state.memory.get(value.base, {}).get(value.offset)):
            value = cell[1]
        return bool(value.marks & ANSWER) and not value.marks & ADDRESS and is_informative(value)

    def skip_rest(self, state: State) -> None:
        """As if the function called one that is not followed, and returned."""
        # An address may be left from reading an answer, so it does not count as one that is written through.
        held = [
            *map(state.meant, self.tracer.registers),
            *(value for _, value in state.memory.get(FRAME, {}).values() if isinstance(value.base, Input)),
            *map(symbol, state.stack_arguments()),
        ]
        values = [derived(0, MASK, value, value) if value.marks & ADDRESS else value for value in held]
        self.give_away(state, values)
        state.forget_all()
        self.clobber(state, UNKNOWN)
        state.busy = True

    def give_away(self, state: State, values: list[Value]) -> None:
        for value in values:
            if value is not UNKNOWN:
                state.escape(value)
                state.forget_target(value)
        state.forget(FRAME, state.exposed)

    def clobber(self, state: State, result: Value) -> None:
        """A compiler may know that a function leaves more registers alone than it must, so addresses stay in mind."""
        tracer, kept = self.tracer, {}
        for name, value in state.registers.items():
            if name in tracer.preserved:
                kept[name] = value
            elif value.marks & ADDRESS and name not in tracer.arguments and " " not in name:
                kept[name] = derived(0, MASK, value, value)
        state.registers = {name: value for name, value in kept.items() if name not in tracer.results}
        state[tracer.results[0]] = result
        if isinstance(result.base, Returned) and not result.base.allocated:
            state.memory.pop(result.base, None)

    def _follow(self, entry: int, state: State, marks: int) -> Generator[Request, Summary | None, bool | None]:
        """None where no summary holds, as in a recursion."""
        actual, call = Actuals(state), state.edge(marks=marks)
        context = Context(
            frozenset(variables_of(state) if state.pristine else ()), state.pristine, self.context.certain
        )
        found = yield Request(entry, Context(certain=context.certain))
        for _ in range(_REFINEMENTS):
            known = dict(context.inputs) | dict(actual.worth_passing(found, dict(context.inputs))) if found else {}
            wider = context._replace(inputs=frozenset(known.items()))
            if found is None or (wider == context and (_ or not context.pristine)):
                break
            if not (
                context.certain or self.program.specialises(entry, wider, found) or self.program.known(entry, wider)
            ):
                context = context if _ else Context()
                break
            context = wider
            found = yield Request(entry, context)
        if found is None and context.inputs and not context.certain and self.program.recurs(Request(entry, context)):
            self.skip_call(state, self._arguments(state))
            return True
        if found is None:
            return None
        if actual.are_aliased(found, context):
            self.summary.exits |= found.exits
            self.summary.leaves |= found.leaves
            return None
        self._absorb(entry, found, context, actual, call)
        if found.end is None:
            for value in actual.leaked(found):
                state.escape(value)
            self.summary.refuses |= state.tested and not found.faults
            self.summary.leaves |= not found.faults
            return False
        Handback(state, actual, found).apply(found.end, self.program.tracer, self._on_entry(context))
        return True

    def _absorb(self, entry: int, found: Summary, context: Context, actual: Actuals, call: Edge) -> None:
        summary, state = self.summary, actual.state
        for source in found.decisive:
            summary.decisive.update(inputs_of(actual[source]))
        for source in found.questions:
            summary.questions.update(inputs_of(actual[source]))
        for source in found.assumed.union(source for source, value in context.inputs if value.marks & FIELD):
            summary.assumed.update(inputs_of(actual[source]) if actual[source].marks & FIELD else ())
        summary.reads |= found.reads
        summary.skipped |= found.skipped
        summary.followed.add(entry)
        summary.consults |= found.consults
        summary.exits |= found.exits
        state.asked |= bool(found.questions)
        summary.refuses |= found.refuses and found.end is None
        summary.leaves |= found.leaves and (found.decides or bool(found.faults) or state.tested)
        if context == Context():
            summary.uses.setdefault(entry, call)
        else:
            summary.followed |= found.followed
            if found.cut:
                summary.uses.setdefault(entry, call)
            for ours, theirs in ((summary.faults, found.faults), (summary.uses, found.uses)):
                for key, edge in theirs.items():
                    if key not in ours or edge.escapes > ours[key].escapes:
                        tested, doubt = edge.tested or call.tested, edge.doubt or call.doubt
                        ours[key] = Edge(edge.site, (entry, edge.via), edge.escapes, tested, doubt)
        if context != Context() or entry in self.program.setters:
            for place, values in found.stores.items():
                stored = (actual.translated(value) for value in values)
                summary.stores.setdefault(place, set()).update(
                    v.marked(ANSWER & ~CPU) if state.tested and not v.unknown else v for v in stored
                )
