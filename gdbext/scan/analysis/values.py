"""Follows values through one function: which are known addresses, and which come from a test of the CPU.

A value is its origins, and its number if that is known. Each register and stack slot has one.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import Protocol

from gdbext.isa.instruction import Flow
from gdbext.isa.tracing import FLAGS, Effect, Memory, Step, Tracer
from gdbext.scan.analysis.origins import (
    ANSWER,
    ANY_ARGUMENT,
    ARGUMENTS,
    CHOSEN,
    CPU,
    DATA,
    FIELD,
    FOREIGN,
    LEFT_OVER,
    MARKS,
    TESTED,
)
from gdbext.scan.analysis.trace import STACK, CallSummary, Site, Store, Trace, Value
from gdbext.scan.program.layout import Layout, Root, fixup_of
from gdbext.usage.blocks import Blocks

__all__ = ["Facts", "trace"]

_ON_STACK = range(STACK - (1 << 24), STACK + (1 << 12))
_OWN_FRAME = range(_ON_STACK.start, STACK)
_FIRST_PAGE = 0x100
_LARGEST_OBJECT = 256
_PASSES = 3
_THUNK_SLACK = range(-1, 8)
_LARGEST_WRAPPER, _LARGEST_ACCESSOR = 24, 100
"""In instructions."""

ValueState = dict[str | int, Value]
_NOTHING: Value = (0, None)


class Facts(Protocol):
    layout: Layout

    def is_address(self, number: int) -> bool: ...

    def loaded(self, address: int, size: int, indexed: bool) -> Value:
        """What memory outside the stack holds."""

    def in_field(self, offset: int, size: int) -> int:
        """The origins of what an unknown structure holds."""

    def may_hold_answer(self, offset: int) -> bool:
        """Of a field of an unknown structure."""

    def pointing(self, address: int) -> int:
        """The origins that a pointer to this address stands for."""

    def called(self, address: int | None, arguments: tuple[Value, ...]) -> CallSummary: ...


def trace(facts: Facts, reader: Tracer, steps: Sequence[Step], blocks: Blocks, given: int, concludes: int) -> Trace:
    """`given` are origins of all that the function gets from a call and, if it is a resolver, of what it is passed.

    `concludes` are those of a constant in a block that a test of the CPU decides over.
    """
    places = _argument_places(reader, facts.layout.word_size, STACK + reader.return_address_bytes)
    told = given * (facts.layout.roots.get(steps[0].address) is Root.RESOLVER)
    entry: ValueState = {name: (bit | told, None) for name, bit in zip(places, ARGUMENTS, strict=True)}
    entry[reader.stack] = (0, STACK)
    if facts.layout.arch == "i386" and facts.layout.is_stub(steps[0].address):
        entry["bx"] = (0, facts.layout.anchor)
    states = dict.fromkeys(blocks.entries, entry)
    decided: set[int] = set()
    marks: dict[int, int] = {}
    for _ in range(_PASSES):
        run = _Run(facts, reader, Trace(steps, blocks, marks=marks), given)
        done, again = set(), False
        for block in blocks.order:
            state = dict(states.get(block, entry))
            run.block(block, state, concludes if block in decided else 0)
            if run.trace.branches.get(block, 0) & CPU and block not in decided:
                decided |= blocks.decided_by(block)
            done.add(block)
            for following in blocks.successors[block]:
                old = states.get(following)
                if old is None:
                    states[following] = state
                elif following not in done:
                    states[following] = _merged(old, state)
                elif gained := _gained(old, state):
                    states[following], again = old | gained, True
        if not again:
            break
    return run.trace


@lru_cache(4096)
def _argument_places(reader: Tracer, word: int, stack: int) -> list[str | int]:
    on_stack = len(ARGUMENTS) - len(reader.arguments) - len(reader.private_arguments)
    return [*reader.arguments, *range(stack, stack + word * on_stack, word), *reader.private_arguments]


def _merged(old: ValueState, new: ValueState) -> ValueState:
    merged = dict(old)
    for key, _ in new.items() ^ old.items():
        (origins, number), (more, other) = old.get(key, _NOTHING), new.get(key, _NOTHING)
        merged[key] = (origins | more, number if number == other else None)
    return merged


def _gained(old: ValueState, new: ValueState) -> ValueState:
    """What a loop brings round. A pointer that it advances stays the address of its table."""
    changes = ((key, old.get(key, _NOTHING), value[0]) for key, value in new.items() - old.items())
    return {
        key: (origins | more, number)
        for key, (origins, number), more in changes
        if more & ~origins & (ANSWER | FOREIGN) and not more & LEFT_OVER and key != FLAGS
    }


class _Run:
    def __init__(self, facts: Facts, reader: Tracer, found: Trace, given: int) -> None:
        self.facts, self.layout, self.reader, self.trace, self.given = facts, facts.layout, reader, found, given
        self.mask = (1 << 8 * facts.layout.word_size) - 1
        self.answers_on_stack: set[int] = set()
        self.inside = range(found.steps[0].address, found.steps[-1].end)
        self.fixups = self.layout.fixups_in(self.inside.start, self.inside.stop) if self.layout.fixups else {}

    def block(self, block: int, state: ValueState, concluded: int) -> None:
        found, effect_of, stack = self.trace, self.reader.effect, self.reader.stack
        span, get = found.blocks.spans[block], state.get
        for step in found.steps[span.start : span.stop]:
            effect = self._linked(step, effect_of(step)) if self.fixups else effect_of(step)
            writes, reads, load, store, place, copies, page, selects, sets_bits, asks_cpu, pushes = effect
            origins, value = 0, None
            for name in reads:
                held, value = get(name, _NOTHING)
                origins |= held
            origins &= ~LEFT_OVER
            if asks_cpu:
                origins = FOREIGN if value in self.reader.questions_without_features else CPU
            if load:
                held, value = self._load(step, block, load, state)
                origins |= held
            if place:
                value = self._sum(step, place, state)
                if value is not None and not page and value in self.layout.extent:
                    found.sites.append(Site(step, block, value, None))
                    origins |= found.mark(value)
            elif not copies:
                value = None
            if step.flow is not Flow.NEXT:
                self._leave(step, block, origins, value, state)
                continue
            if origins & MARKS and (selects or origins & TESTED):
                found.choices.add(origins)
            adjusts = sets_bits or (place is not None and concluded == CPU)
            if concluded and (adjusts if value is None else value not in _ON_STACK):
                origins |= CHOSEN if value is not None and self.facts.is_address(value) else concluded
            if store:
                self._store(block, store, origins, value, state)
            for name in writes:
                if name == stack:
                    state[name] = state[name] if value is None else (0, value)
                elif origins or value is not None:
                    if value is not None and (old := get(name, _NOTHING)[0] & MARKS & ~origins):
                        found.replaced.add((block, old))
                    state[name] = (origins & ~MARKS if name == FLAGS else origins, value)
                elif name in state:
                    del state[name]
                value = None
            if pushes:
                state[stack] = (0, (state[stack][1] or STACK) - pushes)

    def _linked(self, step: Step, effect: Effect) -> Effect:
        at = fixup_of(step, self.fixups)
        if at is None or step.target is not None:
            return effect
        address, load, store = self.fixups[at], effect.load, effect.store
        if (place := load or store) and place.offset == step.end:  # x86 counts from past a constant that follows
            address += step.end - at - 4
        if not (load or store) or (effect.value and store and store.base):
            return effect._replace(value=Memory(offset=address), reads=())
        return effect._replace(
            load=load and Memory(None, load.second, address, load.size),
            store=store and Memory(None, store.second, address, store.size),
        )

    def _sum(self, step: Step, place: Memory, state: ValueState) -> int | None:
        base, index, total, _, _ = place
        first = state.get(base, _NOTHING)[1] if base else 0
        second = state.get(index, _NOTHING)[1] if index else 0
        if first is None or second is None:
            # i386 code finds the global offset table by adding a constant to its own address.
            anchor = self.layout.anchor
            return anchor if anchor and step.address + total - anchor in _THUNK_SLACK else None
        total += first + second
        return total if total in _ON_STACK else total & self.mask

    def _locate(self, place: Memory, state: ValueState) -> tuple[int | None, int, bool]:
        """The address or that of the table, the origins of the registers, and whether there is an index."""
        held, base = state.get(place.base, _NOTHING) if place.base else (0, 0)
        more, index = state.get(place.second, _NOTHING) if place.second else (0, 0)
        held = (held | more) & ~LEFT_OVER
        if base is None and index and index in self.layout.extent:
            base, index = index, None
        if base is None or (place.base and base + place.offset < _FIRST_PAGE):
            fixed = self.layout.absolute and place.offset in self.layout.extent
            return (place.offset if fixed else None), held, True
        address = base + place.offset
        if index and self.layout.anchor in (base, index):
            return address + index & self.mask, held, False
        return address if address in _ON_STACK else address & self.mask, held, bool(place.second)

    def _load(self, step: Step, block: int, place: Memory, state: ValueState) -> Value:
        address, origins, indexed = self._locate(place, state)
        if address is not None and address not in _ON_STACK:
            origins |= self.trace.mark(address)
        if origins & MARKS and (place.second or origins & TESTED):
            self.trace.choices.add(origins)
        if address is None:
            canary = place.base == "fs:" and place.offset > 0
            held = 0 if canary else self.facts.in_field(place.offset, place.size)
            # An argument may point at the answer, as `this` does in a class that tests the CPU.
            may_be_answer = len(self.trace.steps) <= _LARGEST_ACCESSOR or self.facts.may_hold_answer(place.offset)
            return origins & ~(CHOSEN | ANY_ARGUMENT * (not may_be_answer)) | held, None
        if address in _ON_STACK:
            held, value = state.get(address) or (state.get(address & ~3, _NOTHING)[0], None)
            for slot in range(address + 4, address + place.size, 4):
                held |= state.get(slot, _NOTHING)[0]
            return held | origins, value
        held, value = self.facts.loaded(address, place.size, indexed)
        if step.flow is Flow.NEXT or value is None:  # else it is a call of a known function
            self.trace.sites.append(Site(step, block, address, None, not indexed and place.base is None))
        return held | origins & ~CHOSEN, value

    def _store(self, block: int, place: Memory, origins: int, value: int | None, state: ValueState) -> None:
        address, pointer, _ = self._locate(place, state)
        if value:
            origins |= self.facts.pointing(value)
        if address is not None and address in _OWN_FRAME:
            if value is not None and (old := state.get(address, _NOTHING)[0] & MARKS & ~origins):
                self.trace.replaced.add((block, old))
        elif origins & MARKS:
            self.trace.uses.add((block, origins & MARKS))
            if value is not None:
                self.trace.placed.append((block, value, address))
        self._put(Store(address, pointer & ANY_ARGUMENT, place.offset, place.size, origins), value, state)

    def _put(self, store: Store, value: int | None, state: ValueState) -> None:
        address, _, _, size, origins = store
        if address is not None and address in _ON_STACK:
            for slot in range(address, address + (size or 1), 4):
                if origins or value is not None:
                    state[slot] = (origins, value)
                elif slot in state:
                    del state[slot]
                value = None
            if origins & TESTED:
                self.answers_on_stack.add(address)
            if address in _OWN_FRAME:
                return
        if origins & (ANSWER | CHOSEN | ANY_ARGUMENT):
            self.trace.stores.add(store._replace(origins=origins & ~MARKS))

    def _leave(self, step: Step, block: int, origins: int, value: int | None, state: ValueState) -> None:
        found, flow, reader = self.trace, step.flow, self.reader
        if flow is Flow.BRANCH or (flow is Flow.JUMP and step.target is None):
            found.branches[block] = origins & ~MARKS
        if flow is Flow.SYSCALL:
            state[reader.result] = (FOREIGN, None)
        elif flow is Flow.RETURN or (flow is Flow.BRANCH and step.target is None):
            found.uses.add((block, state.get(reader.result, _NOTHING)[0] & MARKS))
            self._return(state)
        elif flow is Flow.CALL or (flow is not Flow.STOP and (step.target or -1) not in self.inside):
            target = value if step.target is None else step.target
            stack = (state[reader.stack][1] or STACK) + reader.return_address_bytes * (flow is not Flow.CALL)
            places = _argument_places(reader, self.layout.word_size, stack)
            arguments = tuple([self._passed(state[at], state) if at in state else _NOTHING for at in places])
            found.uses.add((block, reduce(or_, (held for held, _ in arguments), origins) & MARKS))
            if target is not None:
                found.sites.append(Site(step, found.blocks.leaving.get(block, block), target, arguments))
            else:
                found.indirect.append(arguments)
            if flow is Flow.CALL:
                self._call(target, arguments, state)
            elif target is not None:
                self._return(self._call(target, arguments, dict(state)))

    def _passed(self, value: Value, state: ValueState) -> Value:
        origins, number = value
        if number is None:
            return _NOTHING if origins & LEFT_OVER else value
        if number in _ON_STACK:
            within = any(0 <= at - number < _LARGEST_OBJECT for at in self.answers_on_stack)
            return origins | state.get(number, _NOTHING)[0] & ANSWER | FIELD * within, number
        return origins | self.facts.pointing(number), number

    def _return(self, state: ValueState) -> None:
        results, wraps = self.trace.results, len(self.trace.steps) <= _LARGEST_WRAPPER
        for name, (origins, number) in state.items():
            if isinstance(name, str) and name not in self.reader.preserved and (wraps or not origins & LEFT_OVER):
                origins = self._passed((origins & ~(LEFT_OVER | MARKS), number), state)[0]
                if origins & ANSWER or (origins and name == self.reader.result):
                    results[name] = results.get(name, 0) | origins

    def _call(self, target: int | None, arguments: tuple[Value, ...], state: ValueState) -> ValueState:
        reader = self.reader
        results, stores, may_answer, local = self.facts.called(target, arguments)

        def ours(origins: int) -> int:
            found = origins & ~ANY_ARGUMENT
            for bit, (held, _) in zip(ARGUMENTS, arguments, strict=False) if origins != found else ():
                found |= held if origins & bit else 0
            return found

        for name in state.keys() - reader.preserved:
            if isinstance(name, str):
                origins = state.pop(name)[0]
                if local and name != FLAGS:
                    state[name] = (origins & (TESTED | ANY_ARGUMENT | LEFT_OVER) | DATA, None)
        # Where the result is the first argument too, the next call may read it as it lies.
        first = (reader.arguments or reader.private_arguments)[0]
        for name, origins in results.items():
            state[name] = (ours(origins) & ~MARKS | self.given * may_answer | LEFT_OVER * (name != first), None)
        for address, pointer, offset, size, origins in stores:
            if address is not None and address in _ON_STACK:  # Go's assembly returns its results so
                address += (state[reader.stack][1] or STACK) - reader.return_address_bytes - STACK
            elif address is None:
                bases = [number for bit, (_, number) in zip(ARGUMENTS, arguments, strict=False) if pointer & bit]
                address = bases[0] + offset if len(bases) == 1 and bases[0] else None
            self._put(Store(address, ours(pointer) & ANY_ARGUMENT, offset, size, ours(origins)), None, state)
        return state
