"""Where in a file each extension is used."""

from collections.abc import Collection, Iterator

from gdbext.isa.instruction import Demand, Syntax
from gdbext.isa.tracing import Step
from gdbext.scan.program.census import Census
from gdbext.scan.program.code_or_data import UNKNOWN
from gdbext.scan.program.layout import Layout
from gdbext.scan.verdict.results import Extension, Place

__all__ = ["Places"]

_CANDIDATES = 200


class Places:
    def __init__(self, layout: Layout, census: Census, syntax: Syntax) -> None:
        self._layout, self._census, self._syntax = layout, census, syntax

    def function(self, start: int) -> Place:
        name, address, member = self._layout.name_at(start, start)
        return Place(address, name, None, member)

    def instruction(self, start: int, step: Step, function: Place | None = None) -> Place:
        layout, function = self._layout, function or self.function(start)
        address = function.address + step.address - start
        isa = layout.tracer_for(start, layout.read(start, min(self._census.end_of(start) - start, 4096))).isa
        text = isa.decode(layout.read(step.address, step.end - step.address), address, self._syntax).text
        return Place(address, function.function, text, function.member)

    def extensions(self, preferred: Collection[int], listed: Collection[str]) -> dict[str, Extension]:
        """The examples are from the `preferred` functions, if those have any."""
        census, found = self._census, {}
        for name, starts in sorted(census.users().items()):
            demands = [demand for demand in census.instructions if name in demand.needs]
            if UNKNOWN in demands:
                continue
            # Prefer an example that faults: tzcnt is BMI1, but runs as bsf without it.
            telling = frozenset(demand for demand in demands if demand.faults) or frozenset(demands)
            candidates = [start for start in starts if not telling.isdisjoint(census.uses[start])]
            candidates = [start for start in candidates if start in preferred] or candidates
            smallest = min(candidates[:_CANDIDATES], key=lambda start: census.end_of(start) - start)
            found[name] = Extension(
                sum(census.instructions[demand] for demand in demands),
                len(starts),
                next(self._uses(telling, smallest), None),
                any(demand.faults for demand in demands),
                tuple(place for start in sorted(starts) for place in self._uses(demands, start))
                if name in listed
                else None,
            )
        return found

    def _uses(self, demands: Collection[Demand], start: int) -> Iterator[Place]:
        function = self.function(start)
        for step in self._census.steps_of(self._layout, start):
            if step.demand in demands:
                yield self.instruction(start, step, function)
