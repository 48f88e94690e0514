"""The places in one function that lead to a faulting instruction, and whether its tests keep away from them."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from gdbext.isa.instruction import Demand, Flow
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.origins import ARGUMENTS, CHOSEN, CPU, DATA, MARKS, NEAR_FIELD, TESTED
from gdbext.scan.analysis.trace import Trace, Value
from gdbext.scan.program.layout import Root

__all__ = ["Risk", "avoids", "risks_in"]

_SHORTEST_FALLBACK = 12
"""In instructions."""


class Risk(NamedTuple):
    block: int
    excuse: int
    """It is harmless if a value of one of these origins tells of the CPU."""
    node: int
    """The function or the table that it leads to."""
    runs: bool = True
    """Else it only has the address."""
    used: bool = True
    """It passes, stores or returns the address."""


def avoids(traced: Trace, risks: list[Risk], tests: int) -> bool:
    """`tests` are the origins of the conditions that count."""
    blocks = {risk.block for risk in risks if not risk.excuse & tests}

    @cache
    def is_guard(block: int) -> bool:
        origins = traced.branches.get(block, 0) & tests
        if origins != NEAR_FIELD:
            return bool(origins)
        # The field may be another structure's. A real choice has something else to run.
        others = [traced.steps[n] for b in traced.blocks.decided_by(block) - blocks for n in traced.blocks.spans[b]]
        leaves = any(step.flow in (Flow.CALL, Flow.JUMP) and step.target not in inside for step in others)
        return leaves or len(others) >= _SHORTEST_FALLBACK

    inside = range(traced.steps[0].address, traced.steps[-1].end)
    return traced.blocks.can_avoid(blocks, is_guard)


def risks_in(
    checks: Checks, function: int, traced: Trace, exposed: Mapping[int, int], blocked: Collection[Demand]
) -> Iterator[Risk]:
    """`exposed` has the arguments that keep each function or table safe."""
    if function in checks.census.uses:
        for block, span in enumerate(traced.blocks.spans):
            if any(traced.steps[number].demand in blocked for number in span):
                yield Risk(block, 0, function)
    # What only an exception leads to is behind no test that can be seen.
    for block in set(range(len(traced.blocks.spans))).difference(traced.blocks.order):
        for step in (traced.steps[number] for number in traced.blocks.spans[block]):
            node = function if step.demand in blocked else checks.census.function_at(step.target or -1)
            if step.demand in blocked or (node in exposed and node != function):
                yield Risk(0, 0, node or function)
    taken: dict[int, list[int]] = {}
    for _, block, address, arguments, _ in traced.sites:
        if arguments is None and address in exposed and address != function:
            taken.setdefault(address, []).append(block)
        elif arguments is not None:
            node = address if address in exposed else checks.census.function_at(address)
            if node is not None and node in exposed and node != function:
                yield Risk(block, _passed(arguments, exposed[node], no_counts=True), node)
    if taken:
        yield from _addresses(checks, function, traced, exposed, taken)


def _addresses(
    checks: Checks, function: int, traced: Trace, exposed: Mapping[int, int], taken: dict[int, list[int]]
) -> Iterator[Risk]:
    """Code that picks one of several addresses often takes each of them first, and tests afterwards."""
    decided = traced.decided_by(TESTED)
    choices = [*traced.choices, *(marks | CPU for block, marks in traced.replaced if block in decided)]
    resolves = checks.layout.roots.get(function) is Root.RESOLVER
    if resolves and not _has_fallback(checks, traced, exposed):
        yield from (Risk(0, 0, node) for node in taken)
        return
    by_slot = {checks.layout.pointers.get(slot): slot for slot in taken}
    chosen = {store.address for store in traced.stores if store.origins & CHOSEN} - {None}
    for block, address, place in traced.placed:
        node = address if address in taken else by_slot.get(address)
        if node is not None and place in chosen:  # a default, which the test may overwrite
            choices.append(traced.marks.get(node, 0) | CPU)
        elif node is not None:  # whatever else is picked by a test, this is not
            yield Risk(block, 0, node, False)
    for node, blocks in taken.items():
        if checks.layout.array_starts.get(node) in traced.marks:  # it means the end of what comes before
            continue
        mark, excuse = traced.marks.get(node, 0), CPU * resolves
        for origins in choices:
            excuse |= origins & ~(MARKS | DATA) if origins & mark else 0
        # What has a function's address and calls through a pointer is likely calling that function.
        for arguments in traced.indirect if exposed[node] else ():
            excuse |= _passed(arguments, exposed[node], no_counts=False)
        uses = [block for block, marks in traced.uses if marks & mark]
        # Taken before a test, it may still be used only behind it.
        hoisted = bool(uses) and decided.issuperset(uses) and decided.isdisjoint(blocks)
        yield from (Risk(block, excuse | CPU * hoisted, node, False, bool(uses) or not mark) for block in blocks)


def _has_fallback(checks: Checks, traced: Trace, exposed: Mapping[int, int]) -> bool:
    """Whether a resolver can choose something that is safe."""
    addresses = (site.address for site in traced.sites if site.arguments is None)
    offered = {checks.layout.pointers.get(address, address) for address in addresses}
    return any(checks.census.function_at(address) == address and address not in exposed for address in offered)


def _passed(arguments: tuple[Value, ...], guarding: int, no_counts: bool) -> int:
    """The origins of the `guarding` arguments. A caller that has no answer at hand may pass "no"."""
    found = 0
    for bit, (origins, number) in zip(ARGUMENTS, arguments, strict=True) if guarding else ():
        if guarding & bit:
            found |= origins | CPU * (no_counts and number == 0)
    return found & ~(MARKS | DATA)
