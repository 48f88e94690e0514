"""The answer for one file and one CPU: does a test of the CPU stand before each instruction that would fault?"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from gdbext import isa
from gdbext.cpu.answers import CpuAnswers
from gdbext.cpu.model import Cpu
from gdbext.isa.instruction import Demand
from gdbext.scan.analysis.checks import Checks
from gdbext.scan.analysis.exposure import Exposure, expose
from gdbext.scan.analysis.reach import Way, find_way
from gdbext.scan.analysis.rehearsal import Rehearsal
from gdbext.scan.analysis.wrong_tests import way_past_test
from gdbext.scan.program.census import LARGE_CODE, Census
from gdbext.scan.program.layout import Layout, Root
from gdbext.scan.program.links import Links
from gdbext.usage.cpu_checks import CPU_IMPORTS
from gdbext.usage.kinds import compiled
from gdbext.usage.spread import WHOLE_SHARE_WITHOUT_OLDER, Built, Spread, measure_spread, sampled

__all__ = ["GuardResult", "Guards", "State"]

# In instructions traced. These bound the time that a file takes after its census.
_FOLLOWING, _EXPOSING, _REACHING, _GLANCING = 120_000, 250_000, 30_000, 12_000
_REHEARSING = 80_000
_BYTES_FOR_ONE_MORE = 400
_LITTLE_BASELINE = 0.1
_EXPORTS_TRIED = 24
_MANY_FUNCTIONS = 5000
_LONE_EXPORTS, _LONE_SHARE, _LONE_SHARE_OF_MANY = 3, 0.1, 0.02


class State(Enum):
    NOTHING_LACKS = "nothing-missing"
    DISPATCHED = "dispatched"
    """Each way passes a test, but for those from a few exports."""
    REACHED = "reached"
    WHOLE = "whole"
    EXPORTED = "exported"
    """Only exports lead to it untested, and they are too many to pass over, or the file tests nothing."""
    WRONG_TEST = "wrong-test"
    """Each way passes a test, but one of those lets this CPU through."""
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class GuardResult:
    state: State
    way: Way | None = None
    spread: Spread | None = None
    """Where it shows that the whole file was built so."""
    exposure: Exposure | None = None
    untested: frozenset[int] = frozenset()
    """The functions that hold such an instruction, and that no test is seen to guard."""


class Guards:
    def __init__(self, layout: Layout, census: Census, probes_elsewhere: Collection[str] = ()) -> None:
        self.layout, self.census, self._probes_elsewhere = layout, census, probes_elsewhere

    @cached_property
    def checks(self) -> Checks:
        return Checks(Links(self.layout, self.census), _FOLLOWING, self._probes_elsewhere)

    def finding(self, cpu: Cpu, lacking: frozenset[Demand], doubtful: frozenset[Demand]) -> GuardResult:
        """The CPU cannot run the `lacking` instructions, and perhaps not the `doubtful` ones."""
        budget = _EXPOSING + self.census.code_bytes // _BYTES_FOR_ONE_MORE
        found = self._find(lacking, lacking | doubtful, budget, _REACHING, self.census.code_bytes > LARGE_CODE // 2)
        semantics = isa.semantics(self.layout.arch) if found.state is State.DISPATCHED and lacking else None
        if semantics and found.exposure:
            self.checks.budget = budget
            rehearsal = Rehearsal(self.checks, semantics, CpuAnswers(cpu), _REHEARSING)
            if way := way_past_test(rehearsal, found.exposure, lacking):
                return replace(found, state=State.WRONG_TEST, way=way, untested=found.untested | {way.functions[-1]})
        return found

    def glance(self, lacking: frozenset[Demand]) -> State:
        """Likewise, but it gives up sooner."""
        return self._find(lacking, lacking, _GLANCING, _GLANCING // 2, hasty=True).state

    @property
    def tests_cpu(self) -> bool:
        return bool(self.census.askers) or not CPU_IMPORTS.isdisjoint(self.layout.imports.values())

    @property
    def answers(self) -> set[int]:
        """The functions and variables that tell of the CPU."""
        return {*self.checks.probes, *self.checks.variables} if self.tests_cpu else set()

    def way_to_import(self, imports: Collection[str]) -> Way | None:
        self.checks.budget = _REACHING
        return find_way(self.checks, self.layout.roots, (), imports)

    def way_from_export(self, start: int, lacking: frozenset[Demand], arguments_tell: bool) -> Way | None:
        self.checks.budget = _REACHING // _EXPORTS_TRIED
        return find_way(self.checks, [start], lacking, arguments_tell=arguments_tell)

    def _find(
        self, lacking: frozenset[Demand], blocked: frozenset[Demand], exposing: int, reaching: int, hasty: bool
    ) -> GuardResult:
        if not blocked:
            return GuardResult(State.NOTHING_LACKS)
        spread = self._whole(lacking)
        large = self.census.code_bytes > LARGE_CODE // 2
        # Only AVX leaves proof of itself: the older encodings are gone.
        replaced = bool(spread and spread.older_share <= _LITTLE_BASELINE and any("avx" in d.needs for d in lacking))
        if (large and replaced) or not self.census.indexed:
            return self._without_following(lacking, spread, replaced, reaching)
        checks = self.checks
        checks.budget = exposing
        exposure = expose(checks, blocked, hasty and not spread)
        untested = frozenset(exposure.below(exposure.loose | exposure.exports) & exposure.users)
        found = GuardResult(State.UNCLEAR, exposure=exposure, untested=untested)
        mostly = 2 * len(untested) >= len(exposure.users)
        checks.budget = reaching
        within = None if exposure.unfollowed else self._with_entry(exposure)
        if exposure.loose and (way := find_way(checks, self.layout.roots, lacking, within=within)):
            return replace(found, state=State.REACHED, way=way, spread=spread if mostly else None)
        sure = self._sure_exports(exposure, lacking)
        # In a small file a few kernels look like the whole, and a switch of some kind may keep them away.
        switched = spread and spread.is_of_few and checks.may_ask and not sure and not self._is_module
        # So may one that picks among their addresses.
        unasked = not checks.any and 2 * len(exposure.taken & exposure.users) <= len(exposure.users)
        if spread and mostly and not switched and (replaced or sure or unasked) and not self._exports_each_kind:
            return replace(found, state=State.WHOLE, spread=spread)
        if len(sure) >= 2 and self._are_most(sure, exposure) and not self._exports_each_kind:
            return replace(found, state=State.WHOLE, way=sure[0])
        # One test before all of a file is a refusal to run, not a choice.
        refuses = replaced and 4 * len(exposure.tested) < len(exposure.users)
        if exposure.loose or refuses or not (checks.any or exposure.exports):
            return found
        return replace(found, state=State.DISPATCHED if self._are_lone(exposure) else State.EXPORTED)

    def _without_following(
        self, lacking: frozenset[Demand], spread: Spread | None, replaced: bool, reaching: int
    ) -> GuardResult:
        self.checks.budget = reaching if spread else reaching // 2
        way = find_way(self.checks, self.layout.roots, lacking)
        if not (way or replaced):
            return GuardResult(State.UNCLEAR)
        untested = frozenset(self.census.blocked_by(lacking) if spread else way.functions[-1:] if way else ())
        return GuardResult(State.REACHED if way else State.WHOLE, way, spread, untested=untested)

    def _with_entry(self, exposure: Exposure) -> set[int]:
        return {*exposure.exposed, *(start for start, root in self.layout.roots.items() if root is Root.ENTRY)}

    def _whole(self, lacking: frozenset[Demand]) -> Spread | None:
        names = frozenset(name for demand in lacking if compiled(demand) for name in demand.needs)
        if not names:
            return None
        spread = measure_spread(self._sample, self.layout.arch, names, self.checks.any)
        return spread if spread.built is Built.WHOLE else None

    @cached_property
    def _sample(self) -> list[dict[Demand, int]]:
        """Without the few functions that start files add, which no table bounds."""
        layout, census = self.layout, self.census
        step = max(1, len(census.starts) // _MANY_FUNCTIONS)
        table = list(zip(census.starts[::step], census.ends[::step], strict=True))
        if step == 1:
            own = [(start, end) for start, end in table if not layout.is_stub(start) and start not in self._entry]
            table = [(start, end) for start, end in own if layout.functions.get(start, 0) > start] or own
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
            yield start, self.layout.tracer_for(start, data).isa.census(data)

    @cached_property
    def _entry(self) -> set[int]:
        return {start for start, root in self.layout.roots.items() if root is Root.ENTRY and not self.layout.fixups}

    def _sure_exports(self, exposure: Exposure, lacking: frozenset[Demand]) -> list[Way]:
        exports = sorted(exposure.exports)
        tried = exports[:: -(-len(exports) // _EXPORTS_TRIED) or 1]
        unasked = frozenset(filter(compiled, lacking))
        ways = (
            find_way(self.checks, [start], unasked, within=exposure.exposed, arguments_tell=self.checks.any)
            for start in tried
            if unasked
        )
        return list(filter(None, ways))

    @property
    def _is_module(self) -> bool:
        return Root.MODULE in self.layout.roots.values()

    @cached_property
    def _exports_each_kind(self) -> bool:
        """A library may export each function once for each extension, and leave the choice to its callers."""
        layout = self.layout
        if self._is_module or self._entry:
            return False
        table = [(start, end) for start, end in sorted(layout.functions.items()) if start in layout.exports]
        functions = [demands for _, demands in self._demands_in_sample(table)]
        kinds = measure_spread(functions, layout.arch, frozenset(), None)
        return min(kinds.older, kinds.newer) >= _LONE_EXPORTS and kinds.older_share > _LITTLE_BASELINE

    def _are_most(self, sure: list[Way], exposure: Exposure) -> bool:
        """Nothing calls the exports of a Python module."""
        if self._is_module:
            return False
        estimate = len(exposure.exports) * len(sure) / min(len(exposure.exports), _EXPORTS_TRIED)
        # Where hardly any vector code is for older CPUs, the rest of the exports merely have none.
        older = sum(any(demand.superseded_by for demand in function) for function in self._sample)
        some = estimate >= max(
            _LONE_EXPORTS, WHOLE_SHARE_WITHOUT_OLDER * self.exported_functions, older / _LITTLE_BASELINE
        )
        return 2 * estimate > self.exported_functions or (some and self.layout.arch == "x86_64")

    def _are_lone(self, exposure: Exposure) -> bool:
        exports = exposure.exports
        if not exports or (self._is_module and self.checks.any):
            return True
        # One that makes a choice of its own does not expect its callers to test.
        if exposure.below(exports) & exposure.without_fallback:
            return False
        few = min(_LONE_EXPORTS, _LONE_SHARE * self.exported_functions)
        return self.checks.any and len(exports) <= max(few, _LONE_SHARE_OF_MANY * self.exported_functions)

    @cached_property
    def exported_functions(self) -> int:
        return len(self.layout.exports & self.layout.functions.keys())
