"""Which of a file's instructions one CPU cannot run (`lacking`) or is not known to run (`doubtful`)."""

from collections.abc import Iterable

from gdbext.cpu.features import feature
from gdbext.cpu.model import Cpu, titles
from gdbext.isa.instruction import Demand
from gdbext.scan.program.code_or_data import UNKNOWN
from gdbext.words import listed

__all__ = ["Needs"]

_MOST_TITLES = 3


class Needs:
    def __init__(self, demands: Iterable[Demand], cpu: Cpu) -> None:
        self.cpu = cpu
        self._support = {demand: cpu.support(demand.needs, demand.alternatives) for demand in demands}
        faulting = {demand: support for demand, support in self._support.items() if demand.faults}
        self.lacking = frozenset(demand for demand, support in faulting.items() if support.missing or support.disabled)
        self.doubtful = frozenset(demand for demand, support in faulting.items() if support.unknown) - self.lacking
        self.blocked = self.lacking | self.doubtful
        self.misread = frozenset(d for d, support in self._support.items() if not d.faults and "abm" in support.missing)
        """lzcnt, if the CPU lacks it: it then runs as bsr, with no fault but a wrong result."""

    def missing(self, demands: Iterable[Demand]) -> tuple[str, ...]:
        supports = [self._support[demand] for demand in self.lacking.intersection(demands)]
        return tuple(sorted({name for support in supports for name in support.missing | support.disabled}))

    def unknown(self, demands: Iterable[Demand]) -> tuple[str, ...]:
        supports = [self._support[demand] for demand in self.blocked.intersection(demands) - {UNKNOWN}]
        return tuple(sorted({name for support in supports for name in support.unknown}))

    def titles(self, demands: Iterable[Demand]) -> str:
        """Names the extensions that block `demands`. Those that belong to a CPU level come first, being best known."""
        arch, demands = self.cpu.arch, list(demands)
        names = self.missing(demands) or self.unknown(demands)
        ranked = titles(arch, [name for name in names if feature(arch, name).level], self.cpu)
        found = list(dict.fromkeys([*ranked, *titles(arch, names, self.cpu)]))
        if len(found) > _MOST_TITLES + 1:
            found[_MOST_TITLES:] = [f"{len(found) - _MOST_TITLES} more"]
        return listed(found) or "instructions that no decoder knows"
