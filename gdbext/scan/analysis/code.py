"""One function's instructions, in the form that the interpreter walks."""

from bisect import bisect_left
from functools import cached_property
from itertools import takewhile

from gdbext.isa.instruction import Demand, Flow
from gdbext.isa.ir import Fixed, Meaning, Register, Set
from gdbext.isa.tracing import Look, Step, Use
from gdbext.scan.program.links import Links
from gdbext.usage.blocks import Blocks

__all__ = ["Controlled", "FunctionCode"]

_TRAP = bytes.fromhex("f390 0faee8")  # pause; lfence
_LONG = 48
"""Instructions in one block."""


class FunctionCode:
    def __init__(self, links: Links, start: int) -> None:
        layout = links.layout
        self.start, self.end = start, links.census.end_of(start)
        self.fixups = layout.fixups_in(start, self.end)
        steps = self.in_order = links.steps_of(start)
        self.steps = {step.address: step for step in steps}
        self.targets = {step.target for step in steps if step.target is not None}
        self.tracer = layout.tracer_for(start, layout.read(start, self.end - start))
        self._meanings: dict[int, Meaning] = {}
        self._links = links
        self._computing: set[int] | None = None
        self._regions: dict[int, Controlled] = {}

    def meaning(self, step: Step) -> Meaning:
        found = self._meanings.get(step.address)
        if found is None:
            found = self._meanings[step.address] = self.tracer.meaning(step)
        return found

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.in_order, (), (), ())

    @cached_property
    def rank(self) -> dict[int, int]:
        """Of each block's address in reverse postorder, so that paths meet before they go on."""
        spans = (self._blocks.spans[block] for block in self._blocks.order)
        return {self.in_order[span.start].address: n for n, span in enumerate(spans) if span}

    @cached_property
    def loop_ends(self) -> dict[int, int]:
        """By the rank of a loop's header, that of the last block that goes back to it."""
        blocks, rank = self._blocks, self._blocks.rank
        return {rank[to]: n for n, block in enumerate(blocks.order) for to in blocks.successors[block] if rank[to] <= n}

    def controlled_by(self, branch: int) -> "Controlled":
        if branch not in self._regions:
            blocks, index = self._blocks, bisect_left(self.in_order, (branch,))
            self._regions[branch] = Controlled(
                self, [blocks.spans[n] for n in blocks.decided_by(blocks.holding(index))]
            )
        return self._regions[branch]

    def only_computes_from(self, address: int, blocked: frozenset[Demand]) -> bool:
        """Whether all that can follow is a long calculation, with no call and no missing instruction."""
        if self._computing is None:
            self._computing = self._calculations(blocked) if len(self.steps) > _LONG else set()
        return address in self._computing

    def _calculations(self, blocked: frozenset[Demand]) -> set[int]:
        links, blocks, steps = self._links, self._blocks, self.in_order
        named = [(at, use) for at, use in links.references(self.start) if at in links.layout.extent]
        if any(
            use is Use.WRITE or at in links.layout.pointers or links.census.function_at(at) == at for at, use in named
        ):
            return set()
        matter = (
            index
            for index, step in enumerate(steps)
            if step.demand in blocked
            or step.flow in (Flow.CALL, Flow.SYSCALL)
            or (step.flow in (Flow.JUMP, Flow.BRANCH) and step.target not in self.steps)
        )
        last = [len(steps) - 1] * (steps[-1].flow in (Flow.NEXT, Flow.BRANCH) and steps[-1].look is Look.CODE)
        rest = set(blocks.order) - blocks.leading_to(map(blocks.holding, {*matter, *last}))
        long = blocks.leading_to(block for block in rest if len(blocks.spans[block]) > _LONG)
        asks = self.start in links.census.askers
        return set() if asks else {steps[blocks.spans[block].start].address for block in rest & long}

    @cached_property
    def left_over(self) -> set[int]:
        """The addresses that it puts in the register for a second result only to compare them or to index by them."""
        register, found = Register(self.tracer.results[1]), set[int]()
        for index, step in enumerate(self.in_order):
            for statement in self.meaning(step).statements:
                if isinstance(statement, Set) and statement.name == register.name and type(statement.source) is Fixed:
                    block = takewhile(lambda step: step.flow is Flow.NEXT, self.in_order[index + 1 : index + _LONG])
                    uses = (self.meaning(step) for step in block if register in self.meaning(step).parts())
                    if not statement.source.mask and any(register.name not in use.writes for use in uses):
                        found.add(statement.source.offset)
        return found

    def is_retpoline(self, call: Step) -> bool:
        """It calls code that replaces the return address. What follows the call is only a trap for speculation."""
        return call.target in self.steps and self._links.layout.read(call.end, len(_TRAP)) == _TRAP

    def ends_in_indirect_jump(self, address: int) -> bool:
        """Of the block from `address` on."""
        while (step := self.steps.get(address)) and step.flow is Flow.NEXT:
            address = step.end
        return step is not None and step.flow is Flow.JUMP and step.target is None

    def after_padding(self, address: int) -> int | None:
        while (step := self.steps.get(address)) and step.look is Look.FILLER and address not in self.targets:
            address = step.end
        return step and address

    @cached_property
    def orphans(self) -> list[int]:
        """The blocks that no instruction names: the cases of a switch, and where exceptions land."""
        ends = (step.end for step in self.steps.values() if step.flow in (Flow.JUMP, Flow.RETURN, Flow.STOP))
        starts = dict.fromkeys(filter(None, map(self.after_padding, ends)))
        return [start for start in starts if start not in self.targets]

    @cached_property
    def indirect_jumps(self) -> set[int]:
        return {step.address for step in self.steps.values() if step.flow is Flow.JUMP and step.target is None}


class Controlled:
    """The blocks that are control-dependent on one branch."""

    def __init__(self, code: FunctionCode, spans: list[range]) -> None:
        self._code, self._spans = code, spans
        self._starts = {code.in_order[span.start].address for span in spans if span}

    def ends_at(self, address: int) -> bool:
        return address not in self._starts and address in self._code.rank

    @cached_property
    def writes(self) -> set[str | None]:
        """The registers that any path through it sets. None stands for memory."""
        meanings = (self._code.meaning(self._code.in_order[n]) for span in self._spans for n in span)
        return {part.name if isinstance(part, Set) else None for meaning in meanings for part in meaning.statements}
