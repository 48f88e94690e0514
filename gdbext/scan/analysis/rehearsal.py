"""Works out what a function does on one CPU, as far as that follows from the CPU's answers. Nothing is run.

It stands for a process that has just started, with no environment, and in which the variables that hold an answer have
been set. Where a condition is not known both ways are followed, and where they meet only what holds of both is kept.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from gdbext.cpu.answers import CpuAnswers
from gdbext.cpu.features import AT_HWCAP
from gdbext.isa import tracer
from gdbext.isa.bits import ANYTHING, Bits
from gdbext.isa.instruction import Flow
from gdbext.isa.machine import MachineState, Semantics
from gdbext.isa.tracing import Step
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.program.layout import Root, fixup_of
from gdbext.usage.blocks import Blocks

__all__ = ["Course", "Rehearsal"]

_RESULTS = {"getenv": 0, "secure_getenv": 0, "__secure_getenv": 0, "__cxa_guard_acquire": 1}
_RUNS_SECOND_ARGUMENT = re.compile(r"pthread_once|call_once")
_GETAUXVAL = re.compile(r"(?:__)?getauxval")
_LARGEST_ACCESSOR = 64
_DEEPEST, _MOST_ROUNDS, _MOST_STEPS, _FEW_STEPS = 8, 300, 15_000, 500
_FIRST_PAGE, _STACK_BYTES = 0x1000, 1 << 24
_MOST_ROUNDS_BEFORE_TEST = 16
_ARGUMENTS_SEEN = 6


@dataclass
class Course:
    ways: dict[int, set[int]] = field(default_factory=dict)
    """From each block, those that it may go on to."""
    calls: set[tuple[int, int | None]] = field(default_factory=set)
    """A block, and where it goes through a pointer."""
    entered: dict[int, MachineState] = field(default_factory=dict)
    """How it leaves the machine for each of the watched functions that it calls."""
    end: MachineState | None = None
    """None if it does not return."""


class _TooLong(Exception):
    pass


class Rehearsal:
    def __init__(self, checks: Checks, semantics: Semantics, answers: CpuAnswers, budget: int) -> None:
        """`budget` is how many instructions may be worked out."""
        self.checks, self.layout, self.semantics, self.answers = checks, checks.layout, semantics, answers
        self.reader, self.budget = tracer(self.layout.arch), budget
        self.watched: Container[int] = ()
        self._least_left = 0
        self._words: dict[int, Bits] = {}
        self._unset = dict(checks.writers)
        self._writers = {function for functions in checks.writers.values() for function in functions}
        self._ended: dict[int, bool] = {}
        # Past the file lie the stack, and then an address for each import.
        self._stack = self.layout.extent.stop + 2 * _STACK_BYTES & -_FIRST_PAGE
        self._imports = self._stack + _FIRST_PAGE - self.layout.extent.start

    def course_of(
        self, function: int, machine: MachineState | None = None, within: Container[int] | None = None
    ) -> Course | None:
        """Without a `machine`, its arguments are not known. It is followed only `within` some blocks, if given.

        None if it takes too long.
        """
        if machine is None:
            machine = MachineState(self.answers, self.layout.word_size, self._word)
            machine[self.reader.stack] = Bits(self._stack - self.reader.return_address_bytes)
            if self.layout.roots.get(function) is Root.RESOLVER and self.reader.arguments:
                machine[self.reader.arguments[0]] = self.answers.hwcaps(AT_HWCAP[1])
        # The last of the budget is kept for short tests.
        allowed = _MOST_STEPS if self.budget > 2 * _MOST_STEPS else _FEW_STEPS
        left_to_outer, self._least_left = self.budget - self._least_left, max(self.budget - allowed, 0)
        try:
            return _Walk(self, function, 0).run(machine, within)
        except _TooLong:
            return None
        finally:
            self._least_left = max(self.budget - left_to_outer, 0)

    def spend(self, steps: int) -> None:
        self.budget -= steps
        if self.budget < self._least_left:
            raise _TooLong

    def _word(self, address: int) -> Bits:
        writers, links = self._unset.pop(address, ()), self.checks.links
        # One that nothing here calls may be the user's to call, or else an override that nobody uses.
        for writer in [w for w in writers if w in self.layout.roots or links.users(w, w + 1)] or writers:
            if not self._set_variables(writer):
                self._words[address] = ANYTHING
        if address not in self._words:
            self._words[address] = self._as_loaded(address)
        return self._words[address]

    def _set_variables(self, writer: int) -> bool:
        """Whether that could be worked out."""
        if writer not in self._ended:
            self._ended[writer] = True
            callers, census = self.checks.links.users(writer, writer + 1), self.checks.census
            # One that only other tests or a constructor call is a part of them, and gets what it needs from them.
            if callers and all(c in census.askers or c in self._writers or self._only_starts(c) for c in callers):
                self._ended[writer] = all(list(map(self._set_variables, sorted(callers))))
            elif (course := self.course_of(writer)) and course.end:
                self._words.update((at, word) for at, word in course.end.words.items() if at in self.layout.extent)
            else:
                self._ended[writer] = False
        return self._ended[writer]

    def _only_starts(self, function: int) -> bool:
        return self._is_tiny(function) and self.layout.roots.get(function) is Root.CONSTRUCTOR

    def _as_loaded(self, address: int) -> Bits:
        layout = self.layout
        if address in layout.imports:
            return Bits(self._imports + address) if layout.is_fixed(address) else ANYTHING
        if address in layout.pointers:
            pointer = layout.pointers[address]
            return ANYTHING if layout.roots.get(pointer) is Root.RESOLVER else Bits(pointer)
        return Bits(layout.word(address)) if address in layout.extent and address >= _FIRST_PAGE else ANYTHING

    def call(self, machine: MachineState, target: int | None, depth: int) -> MachineState | None:
        """The machine is as the callee finds it, and is used up. Gives it as the callee leaves it."""
        reader, function = self.reader, self.destination(target)
        name, arguments = self.layout.imports.get(function or -1, ""), self._arguments(machine)
        if _RUNS_SECOND_ARGUMENT.fullmatch(name):
            end = self.call(machine, arguments[1].number, depth)
            if end:
                end[reader.result] = Bits(0)
            return end
        kept = {register: machine[register] for register in reader.preserved}
        kept[reader.stack] += Bits(reader.return_address_bytes)
        if function is not None and depth < _DEEPEST and self._is_followed(function, depth):
            if end := _Walk(self, function, depth + 1).run(machine).end:
                # What it saved on the stack may have been forgotten.
                end.registers |= {name: value for name, value in kept.items() if end[name].unknown}
                end[reader.stack] = kept[reader.stack]
                frame = range(self._stack - _STACK_BYTES, kept[reader.stack].ones)
                end.words = {at: word for at, word in end.words.items() if at not in frame}
            return end
        for argument in arguments:
            if self._stack - _STACK_BYTES < (argument.number or 0) < self._stack:
                machine.forget_object(argument)
        machine.registers = kept
        if _GETAUXVAL.fullmatch(name) or function in self.checks.getauxval:
            machine[reader.result] = self.answers.hwcaps(arguments[0].number)
        elif name in _RESULTS:
            machine[reader.result] = Bits(_RESULTS[name])
        return machine

    def destination(self, target: int | None) -> int | None:
        """A function, or the slot of an import."""
        if target is None or target - self._imports in self.layout.imports:
            return target and target - self._imports
        return self.checks.links.destination(target)

    def _arguments(self, machine: MachineState) -> list[Bits]:
        reader, size, stack = self.reader, self.layout.word_size, machine[self.reader.stack]
        on_stack = (machine.load(stack + Bits(size * n), size) for n in range(1, _ARGUMENTS_SEEN + 1))
        usual = [machine[name] for name in reader.arguments] or list(on_stack)
        return [argument.low(8 * size) for argument in (*usual, *map(machine.__getitem__, reader.private_arguments))]

    def _is_followed(self, function: int, depth: int) -> bool:
        checks, census = self.checks, self.checks.census
        if census.function_at(function) != function or self.layout.roots.get(function) is Root.RESOLVER:
            return False
        if function in checks.getauxval:
            return False
        if function in checks.probes or function in self._writers or function in census.askers:
            return True
        return checks.is_helper(function) and (depth > 0 or self._is_tiny(function))

    def _is_tiny(self, function: int) -> bool:
        return self.checks.census.end_of(function) - function <= _LARGEST_ACCESSOR


class _Walk:
    """Through one function, earlier blocks first, so that ways meet before they go on."""

    def __init__(self, rehearsal: Rehearsal, function: int, depth: int) -> None:
        graph = rehearsal.checks.links.graph(function)
        if graph is None:
            raise _TooLong
        self._rehearsal, self._semantics, self._depth = rehearsal, rehearsal.semantics, depth
        self._steps: Sequence[Step] = graph[0]
        self._blocks: Blocks = graph[1]
        self._inside = range(self._steps[0].address, self._steps[-1].end)
        self._fixups = rehearsal.layout.fixups_in(self._inside.start, self._inside.stop)
        self._course = Course()
        self._pending: dict[tuple[int, int], MachineState] = {}
        """By a block, and the number of the instruction to go on with."""
        self._rounds: Counter[int] = Counter()
        self._most_rounds = _MOST_ROUNDS
        self._before: dict[int, MachineState] = {}

    def run(self, machine: MachineState, within: Container[int] | None = None) -> Course:
        rank, pending = self._blocks.rank, self._pending
        pending[0, 0] = machine
        self._most_rounds = _MOST_ROUNDS if within is None else _MOST_ROUNDS_BEFORE_TEST
        while pending:
            block, first = place = min(pending, key=lambda place: rank.get(place[0], -1))
            machine = pending.pop(place)
            if within is None or block in within:
                self._block(block, first, machine)
        return self._course

    def _block(self, block: int, first: int, start: MachineState) -> None:
        machine: MachineState | None = start
        steps = self._steps[first : self._blocks.spans[block].stop]
        self._rehearsal.spend(len(steps) + len(start.words) // 16)
        for step in steps:
            if machine is None:
                return
            if step.flow is Flow.NEXT:
                self._semantics.perform(step, machine, self._linked(step))
            elif step.flow in (Flow.CALL, Flow.SYSCALL):
                machine = self._call(block, step, machine)
        if machine is None or block in self._blocks.fatal:
            return
        ways = list(self._ways(block, steps[-1], machine))
        self._rounds[block] += 1
        if self._rounds[block] > (self._most_rounds if len(ways) < 2 or not self._blocks.ends_loop(block) else 1):
            # A loop whose end is not known goes round until nothing more is forgotten.
            if block in self._before and not self._before[block].merge(machine, widen=True):
                return
            machine = self._before.setdefault(block, machine).copy()
            ways = list(self._ways(block, steps[-1], machine))
        for number, target in enumerate(ways, 1):
            self._go(block, steps[-1], target, machine if number == len(ways) else machine.copy())

    def _linked(self, step: Step) -> int | None:
        at = fixup_of(step, self._fixups) if self._fixups else None
        return None if at is None else self._fixups[at] + step.end - at - 4  # x86 counts from past what follows

    def _target(self, block: int, step: Step, machine: MachineState) -> int | None:
        if step.target is not None or step.flow is Flow.SYSCALL:
            return step.target
        target = self._semantics.target(step, machine, self._linked(step))
        if target not in self._inside and (step.flow is Flow.CALL or target or not self._blocks.successors[block]):
            self._course.calls.add((block, self._rehearsal.destination(target)))
        return target

    def _call(self, block: int, step: Step, machine: MachineState) -> MachineState | None:
        reader, target = self._rehearsal.reader, self._target(block, step, machine)
        machine[reader.stack] -= Bits(reader.return_address_bytes)
        machine.store(machine[reader.stack], reader.return_address_bytes, Bits(step.end))
        # i386 code calls the next instruction to learn its address.
        return machine if target == step.end else self._enter(target, machine)

    def _enter(self, target: int | None, machine: MachineState) -> MachineState | None:
        function = self._rehearsal.destination(target)
        if function is not None and function in self._rehearsal.watched:
            self._course.entered.setdefault(function, machine.copy()).merge(machine)
        return self._rehearsal.call(machine, target, self._depth)

    def _ways(self, block: int, last: Step, machine: MachineState) -> Iterator[int | None]:
        """The addresses at which it may go on."""
        if last.flow is Flow.BRANCH:
            taken = self._semantics.is_taken(last, machine)
            yield from [last.end] * (taken is not True) + [last.target] * (taken is not False)
        elif last.flow is Flow.JUMP:
            target, cases = self._target(block, last, machine), self._blocks.successors[block]
            switch = [self._steps[self._blocks.spans[case].start].address for case in cases if target is None]
            yield from switch if switch else (target,)
        else:
            yield last.end

    def _go(self, block: int, last: Step, address: int | None, machine: MachineState) -> None:
        ways = self._course.ways.setdefault(block, set())
        if last.flow is not Flow.RETURN and address is not None and address in self._inside:
            first = bisect_right(self._steps, address, key=lambda step: step.address) - 1
            ways.add(following := self._blocks.holding(first))
            if (waiting := self._pending.setdefault((following, first), machine)) is not machine:
                waiting.merge(machine)
            return
        if block in self._blocks.leaving:
            ways.add(self._blocks.leaving[block])
        end = machine if last.flow is Flow.RETURN else self._enter(address, machine)
        if end and self._course.end:
            self._course.end.merge(end)
        elif end:
            self._course.end = end
