"""The lowest CPU level that a file needs. Extensions that belong to no level are left out of this."""

from gdbext.cpu.features import feature, levels
from gdbext.isa.instruction import Demand
from gdbext.scan.analysis.guards import GuardResult, Guards, State
from gdbext.scan.verdict.results import Outcome, Reason

__all__ = ["levels_needed", "rank"]


def rank(arch: str, level: str | None) -> int:
    return levels(arch).index(level) if level else 0


def levels_needed(
    guards: Guards, finding: GuardResult, lacking: frozenset[Demand], marked: str | None
) -> tuple[str | None, str | None]:
    """The lowest level on which the file is not known to fault, and the lowest on which it is known to run.

    `finding` is the result for a CPU without the `lacking` instructions, and is reused where it settles a level too.
    `marked` is the level that the file's GNU property note asks for.
    """

    def state_without(demands: frozenset[Demand]) -> State:
        if finding.state is State.DISPATCHED:
            return guards.glance(demands - lacking)
        same = demands == lacking or (finding.way and finding.way.step.demand in demands)
        return finding.state if same else guards.glance(demands)

    arch = guards.layout.arch
    if arch == "i386":  # the levels are x86-64's
        return None, None
    ranks = {d: max(_rank_of_feature(arch, name) for name in d.needs) for d in guards.census.instructions if d.faults}
    least, first = None, rank(arch, marked)
    for step in sorted({first, *(step for step in ranks.values() if step > first)}):
        outcome = Reason(state_without(frozenset(demand for demand in ranks if ranks[demand] > step)).value).outcome
        least = least or (levels(arch)[step] if outcome is not Outcome.FAULTS else None)
        if outcome is Outcome.RUNS:
            return least, levels(arch)[step]
    return least, None


def _rank_of_feature(arch: str, name: str) -> int:
    row = feature(arch, name)
    return max([rank(arch, row.level), *(_rank_of_feature(arch, required) for required in row.requires)])
