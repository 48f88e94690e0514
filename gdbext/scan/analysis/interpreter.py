"""Abstract interpretation of one function in one context, along the edges that are feasible on the named CPU."""

import heapq
from collections.abc import Generator, Iterator

from gdbext.isa.instruction import Flow
from gdbext.isa.ir import Meaning
from gdbext.isa.machine import part_of
from gdbext.isa.tracing import Step
from gdbext.isa.values import ADDRESS, FRAME, UNKNOWN, Input, Value, choices, either
from gdbext.scan.analysis.calls import Caller
from gdbext.scan.analysis.code import FunctionCode
from gdbext.scan.analysis.liveness import Point
from gdbext.scan.analysis.path import inputs_of
from gdbext.scan.analysis.program import Analysis, TooCostly
from gdbext.scan.analysis.state import State
from gdbext.scan.analysis.summary import ANSWER, CASE, CPU, FIELD, OUTCOME, Request, Summarising, Summary
from gdbext.scan.program.layout import Root, linked_by

__all__ = ["interpret"]

_MOST_UNROLLED = 4000
"""Once so many instructions of one function have been interpreted, further iterations of its loops are joined."""
_SHORT_RUN = 100
_CELLS_PER_STEP = 8
"""To copy and join so many cells of memory costs as much as an instruction."""
_LARGEST_KERNEL_READ = 200
"""In instructions. A larger function is not interpreted past a fault."""
Interpreting = Generator[Request, Summary | None, None]


def interpret(program: Analysis, request: Request) -> Summarising:
    return Interpreter(program, *request).run()


class Interpreter(Caller):
    def run(self) -> Summarising:
        self._own = self._code = self.program.code(self.program.census.function_at(self.entry) or 0)
        self._pending: dict[int, State] = {}
        self._queue: list[tuple[float, int, int]] = []
        self._seen: dict[tuple[int, int], State] = {}
        self._visited: set[int] = set()
        self._tail_calls: set[int] = set()
        self._switches: dict[int, tuple[FunctionCode, State]] = {}
        """Those that no answer decides, as they were first met."""
        self._after_noreturn: list[int] = []
        self._priority = self._rounds = self._steps = self._cost = 0
        self._landing = False
        if self._own.fixups and self.word_size == 4:  # their relocations are not followed through registers
            self.start().escape(Value(0, 1, 0, frozenset(self._own.fixups.values())))
        self._go(self.entry, self.start())
        yield from self._settle()
        yield from self._other_cases()
        yield from self._labels()
        yield from self._exceptions()
        self.program.spent[self.entry] += self._steps * (self._steps > _SHORT_RUN and bool(self.context.inputs))
        return self.summary

    def _other_cases(self) -> Interpreting:
        """Where a jump table ends is a guess, so a block that nothing else leads to may be one of its cases.

        That is left out where a test has kept the path from another switch, whose cases those would be.
        """
        done = 0
        while switches := list(self._switches.values())[done:]:
            done += len(switches)
            tested = self.summary.decides or self.summary.assumed
            for code, state in switches:
                passed_over = tested and code.indirect_jumps - self._switches.keys() - self._tail_calls
                for case in () if passed_over else set(code.orphans) - self._visited:
                    self._go(case, state.copy())
            yield from self._settle()

    def _labels(self) -> Interpreting:
        """Those of its own that it gives away, as AArch64's `_start` does the jump to `main` that follows it."""
        own, uses = self._own, self.summary.uses
        given = [
            at for at in uses if at in own.steps and at != own.start and uses[at].escapes and at not in self._visited
        ]
        for label in () if self.context.certain else given:
            self._go(label, State(self, self.word_size, pristine=False))
            yield from self._settle()

    def _exceptions(self) -> Interpreting:
        """Assumption: blocks that nothing names are where exceptions land, unless a switch may account for them."""
        own = self._own
        if self.context.certain or not (self.calls_made and self.layout.catches):
            return
        if self.summary.cut or own.indirect_jumps - self._tail_calls:
            return self._lose_held()
        self._landing, waiting = True, self._after_noreturn
        waiting += own.orphans
        while waiting:
            pad = own.after_padding(waiting.pop())
            if pad and pad not in own.targets and not any(self.program.census.mentions.of(pad, pad + 1)):
                state = State(self, self.word_size, pristine=False)
                state.caught = not self.layout.imports  # a static program's `__cxa_begin_catch` has no name
                self._lose_held()
                self._go(pad, state)
                yield from self._settle()
        if self.summary.overwrites and (end := self.summary.end):
            self.summary.leaks.update(Input(name) for name in self.tracer.arguments)
            for cells in (cells for base, cells in end.memory.items() if isinstance(base, Input) and base is not FRAME):
                cells.update({at: (size, part_of(UNKNOWN, 0, size)) for at, (size, _) in cells.items()})

    def _lose_held(self) -> None:
        """A landing pad starts from an unknown state, so it may call whatever the function held."""
        state, links = State(self, self.word_size, pristine=False), self.program.links
        state.pc, held, self.held = self.entry, self.held, set()
        self.summary.decisive.update(*map(inputs_of, held))  # so that a caller passes a function's address in
        addresses = {at for value in held for at in value.pointees() if isinstance(at, int)}
        for at in sorted(filter(links.leads_to_code, addresses)):
            state.escape(Value(at, 0, ADDRESS))

    def is_at_switch(self, pc: int) -> bool:
        return self._code.ends_in_indirect_jump(pc)

    def is_a_case(self, address: int) -> bool:
        return self._code.start < address < self._code.end and bool(self._code.indirect_jumps)

    def _go(self, address: int, state: State) -> None:
        rejoins = self._landing and address in self._visited and (~state.round, address) not in self._seen
        if rejoins and not state.caught:
            return  # only a `catch` block changes what the rest of the function goes by
        if state.region and state.region.ends_at(address):
            state.leave(state.region)
        old = self._seen.get((state.round, address))
        if old and state.sure and state.asked and self._steps < _MOST_UNROLLED and _counts(old, state):
            self._rounds += 1
            state.round, state.asked = self._rounds, False
        if (waiting := self._pending.setdefault(address, state)) is state:
            rank = self._own.rank.get(address, self._priority)
            turn = self._own.loop_ends.get(rank, rank) + 0.5 if rank <= self._priority else rank  # after the whole body
            heapq.heappush(self._queue, (turn, rank, address))
        else:
            waiting.merge(state)

    def _settle(self) -> Interpreting:
        while self._queue:
            _, self._priority, address = heapq.heappop(self._queue)
            state = self._pending.pop(address)
            key = ~state.round if self._landing else state.round, address
            if (seen := self._seen.setdefault(key, state)) is not state:
                if not seen.merge(state, widen=True):
                    continue
                seen.sure = state.sure
            self._visited.add(address)
            self._spend(sum(map(len, seen.memory.values())) // _CELLS_PER_STEP)
            state = seen.copy()
            state.pc, state.forked = address, 0
            self.forks.append(state)
            while self.forks:
                yield from self._straight_on(self.forks.pop())

    def _straight_on(self, state: State) -> Interpreting:
        """Up to the next place where paths may meet."""
        program, at, code = self.program, state.pc, self._code
        if not code.start <= at < code.end:
            code = self._code = program.code(program.census.function_at(at) or 0)
        steps, blocked, targets, count = code.steps, program.blocked, code.targets, 0
        if code.only_computes_from(at, blocked):
            self.skip_rest(state)
            return self.return_from(state)
        while step := steps.get(at):
            state.pc, meaning, count = at, code.meaning(step), count + 1
            if step.demand in blocked and code.start not in program.trusted:
                self.summary.faults.setdefault(code.start, state.edge())
                if self.context.certain and step.demand in program.lacking:
                    break
                if len(steps) > _LARGEST_KERNEL_READ and step.demand in program.lacking:
                    self.summary.cut = True
                    self.skip_rest(state)
                    self.return_from(state)
                    break
            if code.fixups:
                self.linked = linked_by(step, code.fixups)
            for statement in meaning.statements:
                statement.run(state)
            if self.linked is not None and step.flow is Flow.NEXT:  # the instruction's meaning made no use of it
                state.escape(state.address(0))
            if step.flow is not Flow.NEXT and not (yield from self._transfer(step, meaning, state)):
                break
            at = step.end
            if at in targets or (step.flow is Flow.BRANCH and code.only_computes_from(at, blocked)):
                self._go(at, state)
                break
        else:
            if count and at >= code.end:
                yield from self._jump(Value(at, 0, ADDRESS), state)
        self._steps += count
        return self._spend(count + 1)

    def _spend(self, steps: int) -> None:
        self.program.spend(steps)
        self._cost += steps
        if self._cost > self.program.most_for_one:
            raise TooCostly

    def _transfer(self, step: Step, meaning: Meaning, state: State) -> Generator[Request, Summary | None, bool]:
        """Whether control goes on to the next instruction."""
        flow, code = step.flow, self._code
        if flow is Flow.STOP:
            self.end_path(state)
            return False
        if flow is Flow.SYSCALL:
            self.system_call(state)
            return True
        taken: bool | None = True
        if meaning.taken is not None:
            condition = meaning.taken.value(state)
            taken = state.truth(condition)
            state.sure = taken is not None
            if state.sure and condition.marks & ANSWER:
                state.region = state.region or code.controlled_by(step.address)
            if taken is None:
                state.doubt = state.pc
                state.busy |= any(isinstance(source.root.at, int) for source in inputs_of(condition))
            elif not taken:
                return True
        computed = meaning.target.value(state) if meaning.target and step.target is None else None
        target = computed if step.target is None else Value(step.target, 0, ADDRESS)
        if flow is Flow.CALL and code.is_retpoline(step):
            self.skip_rest(state)
            self.return_from(state)
            return False
        if flow is Flow.CALL and target:
            other = None if taken else state.copy()
            returns = yield from self.call(target, state, step.end)
            self._code = code
            if other:
                self._go(step.end, other)
            if returns and self._may_follow_call(step, target, code):
                return True
            self._after_noreturn.append(step.end)
            return False
        going = state if taken else state.copy()
        if computed and not computed.unknown and computed.marks & ANSWER:
            going.region = going.region or code.controlled_by(step.address)
        if target is None or flow is Flow.RETURN:
            self.return_from(going)
        else:
            self._tail_calls.update([step.address] * (not code.start <= target.ones < code.end))
            yield from self._jump(target, going, computed=step.target is None)
        self._code = code
        return not taken

    def _may_follow_call(self, call: Step, target: Value, code: FunctionCode) -> bool:
        """After a call that never returns comes the function's end, or a block that belongs to other paths."""
        following = code.after_padding(call.end)
        if following is None:
            return False
        apart = following != call.end or following in code.targets or code.indirect_jumps
        return not (apart and not target.unknown and self.program.never_returns(target.ones))

    def _jump(self, target: Value, state: State, computed: bool = False) -> Interpreting:
        census, address, code = self.program.census, target.number, self._code
        if target.marks & CASE and not target.marks & (ANSWER | FIELD) and state.pc not in self._switches:
            self._switches[state.pc] = code, state.copy()
        if address is not None and code.start <= address < code.end and address != self.entry:
            if address in code.steps:  # else a jump table was read past its end
                self._go(address, state)
            return
        if address is not None and not self.layout.is_stub(address):
            address = self.program.links.destination(address)
        function = None if address is None else census.function_at(address)
        if address is not None and function is None and address not in self.layout.imports:
            return self.end_path(state, leaves=not computed)
        if target.marks & CASE and address != function and not self._is_cold_part(function):
            return None
        stack = state[self.tracer.stack]
        in_frame = stack.base is not FRAME or stack.offset < 0
        if address is not None and function is not None and not self.layout.is_stub(address):
            if address == self.entry or address != function or (in_frame and self._may_come_back(function)):
                return self._go(address, state)  # a loop, or a function's cold part
        elif address is None and computed and self.import_called(target) is None:
            # It may be a switch whose table was not found.
            for case in self._cases(target, in_frame):
                self._go(case, state.copy())
        if (yield from self.call(target, state, None)):
            self.return_from(state)
        return None

    def _may_come_back(self, function: int) -> bool:
        """Where an exception lands, the stack is unknown, so a cold part shows by a `catch` or by a jump back."""
        if not self._landing or function in self.program.catching:
            return True
        return function in self.program.links.mentioning(self._own.start + 1, self._own.end)

    def _is_cold_part(self, function: int | None) -> bool:
        census, code = self.program.census, self._code
        jumps_back = function in self.program.links.referrers(code.start)
        return jumps_back or any(census.function_at(at) == function for at in code.targets)

    def _cases(self, target: Value, in_frame: bool) -> Iterator[int]:
        code = self._code
        yield from (at for at in target.pointees() if isinstance(at, int) and at in code.steps)
        if (in_frame or target.base is None) and not choices(target):
            yield from code.orphans

    def _is_left_over(self, register: str, value: Value) -> bool:
        """Assumption: an address that it compares, indexes or stores an answer at is no result for unseen code."""
        pointees = set(value.pointees() if register != self.tracer.results[0] else ())
        stores = self.summary.stores.items() if pointees else ()
        answers = {at for (at, _), values in stores if any(stored.marks & CPU for stored in values)}
        explained = bool(pointees) and (pointees <= answers or pointees <= self._code.left_over)
        if not explained and not self.may_be_kernel(value):
            return False
        return not self.program.is_live(register, (Point(None, self.entry),), unseen_code_reads=not explained)

    def return_from(self, state: State) -> None:
        summary = self.summary
        self.hand_over_to_go(state)
        for name in self.tracer.results[: 1 if self.layout.roots.get(self.entry) is Root.RESOLVER else None]:
            value = state.meant(name)
            if self._is_left_over(name, value):
                value = UNKNOWN
            state[name] = value.marked(OUTCOME) if state.tested and value.base is None else value
            for pointee in value.pointees():
                if isinstance(pointee, int) and not self.is_a_case(pointee):
                    summary.returned.setdefault(pointee, state.edge(True, value.marks))
        summary.decisive.update(inputs_of(state[self.tracer.results[0]]))
        summary.busy |= state.busy
        if self._landing:
            result = self.tracer.results[0]
            if state.caught and summary.end:
                summary.end[result] = either(summary.end[result], state[result])
            state.registers, state.memory = {}, {}
        state.collect_garbage({*summary.owners, *(state[name].base for name in self.tracer.results)})
        if summary.end is None:
            summary.end = state
        elif not self._landing:
            summary.end.merge(state)


def _counts(old: State, new: State) -> bool:
    """Whether a loop has moved on from one known number to another."""
    cells = ((cell[1], new.memory.get(FRAME, {}).get(at, cell)[1]) for at, cell in old.memory.get(FRAME, {}).items())
    pairs = (*((value, new[name]) for name, value in old.registers.items()), *cells)
    return any(
        (not (a.unknown or b.unknown) and a.ones != b.ones) or (a.base is FRAME is b.base and a.offset != b.offset)
        for a, b in pairs
    )
