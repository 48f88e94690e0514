"""Whether a whole file was built for a newer CPU. That is evidence of its own, and needs no path to a fault."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property

from gdbext.isa.instruction import Demand
from gdbext.isa.tracing import Use
from gdbext.scan.program.layout import Root
from gdbext.scan.program.links import Links
from gdbext.usage.kinds import compiled
from gdbext.usage.spread import Built, Spread, measure_spread, sampled

__all__ = ["WholeBuild"]

_LITTLE_BASELINE = 0.1
_FEWEST_EXPORTS, _EXPORTS_TRIED = 3, 24
_MANY_FUNCTIONS = 5000


def _some(functions: Collection[int]) -> list[int]:
    return sorted(functions)[:: -(-len(functions) // _EXPORTS_TRIED) or 1]


class WholeBuild:
    def __init__(self, links: Links, lacking: frozenset[Demand]) -> None:
        self.layout, self.census, self._links, self._lacking = links.layout, links.census, links, lacking
        self._entry = {
            start for start, root in self.layout.roots.items() if root is Root.ENTRY and not self.layout.fixups
        }

    def spread(self, tests_cpu: bool) -> Spread | None:
        """The sample's figures, if they show it."""
        names = frozenset(name for demand in self._lacking if compiled(demand) for name in demand.needs)
        found = measure_spread(self._sample, self.layout.arch, names, tests_cpu) if names else None
        return found if found and (found.built is Built.WHOLE or self._has_no_legacy_sse(found)) else None

    def _has_no_legacy_sse(self, spread: Spread) -> bool:
        """With -mavx a compiler emits none, so its absence shows the flag, whatever else the file does."""
        lacks_avx = any("avx" in demand.needs for demand in self._lacking)
        return lacks_avx and spread.newer >= _FEWEST_EXPORTS and spread.older_share <= _LITTLE_BASELINE

    def is_whole(
        self, spread: Spread | None, exports: Collection[int], tests_cpu: bool, faults: Callable[[int], object]
    ) -> bool:
        """`exports` are those that may lead to a missing instruction, and `faults` says whether one must."""
        seems = any(map(compiled, self._lacking)) and self._seems_whole(spread, exports, tests_cpu, faults)
        return seems and not self._exports_each_kind

    def _seems_whole(
        self, spread: Spread | None, exports: Collection[int], tests_cpu: bool, faults: Callable[[int], object]
    ) -> bool:
        throughout = spread is not None and spread.built is Built.WHOLE
        telling = spread and throughout and (not spread.is_of_few or self.layout.is_module)
        if spread and telling and (self._has_no_legacy_sse(spread) or not (tests_cpu or self._is_picked())):
            return True
        most = 2 * len(exports) > len(self.layout.exports & self.layout.functions.keys())
        if self.layout.is_module or not (spread or most):
            return False
        tried = _some(exports)
        sure = sum(bool(faults(start)) for start in tried)
        return sure > 0 if throughout else sure >= (2 if most else _FEWEST_EXPORTS) and 2 * sure > len(tried)

    def _is_picked(self) -> bool:
        """Whether code takes the addresses of most of the functions that would fault, as if to choose among them."""
        links, tried = self._links, _some(self.census.blocked_by(self._lacking))
        users = ((start, min(links.mentioning(start, start + 1), default=None)) for start in tried)
        return 2 * sum(bool(user and (start, Use.TAKE) in links.references(user)) for start, user in users) > len(tried)

    @cached_property
    def _sample(self) -> list[dict[Demand, int]]:
        """Without the few functions that start files add, which no table bounds."""
        layout, census = self.layout, self.census
        step = max(1, len(census.starts) // _MANY_FUNCTIONS)
        table = list(zip(census.starts[::step], census.ends[::step], strict=True))
        if step == 1:
            own = [(start, end) for start, end in table if not layout.is_stub(start) and start not in self._entry]
            table = [(start, end) for start, end in own if layout.is_bounded(start)] or own
        found = []
        for start, demands in self._demands_in_sample(table):
            real = {demand.needs for demand in census.uses.get(start, ())}
            found.append(
                {demand: count for demand, count in demands.items() if not demand.needs or demand.needs in real}
            )
        return found

    def _demands_in_sample(self, table: list[tuple[int, int]]) -> Iterator[tuple[int, Mapping[Demand, int]]]:
        for start, size in sampled(table):
            data = self.layout.read(start, size)
            yield start, self.layout.tracer_for(start, data).census(data)

    @cached_property
    def _exports_each_kind(self) -> bool:
        """A library may export each function once for each extension, and leave the choice to its callers."""
        layout = self.layout
        if self.layout.is_module or self._entry:
            return False
        table = [(start, end) for start, end in sorted(layout.functions.items()) if start in layout.exports]
        kinds = measure_spread(
            [demands for _, demands in self._demands_in_sample(table)], layout.arch, frozenset(), None
        )
        return min(kinds.older, kinds.newer) >= _FEWEST_EXPORTS and kinds.older_share > _LITTLE_BASELINE
