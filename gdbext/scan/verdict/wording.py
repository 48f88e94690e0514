"""What was found in one file, in words."""

import re
from collections.abc import Iterable

from gdbext.evidence.code.demangle import readable_name
from gdbext.isa.instruction import Demand
from gdbext.scan.analysis.guards import GuardResult, Guards, State
from gdbext.scan.program.layout import Root
from gdbext.scan.verdict.needs import Needs
from gdbext.scan.verdict.places import Places
from gdbext.words import counted, listed

__all__ = ["Wording"]

_MOST_NAMES = 3
_LONGEST_NAME = 60
_PARAMETERS = re.compile(r"(?<=[\w>])\(.*")


class Wording:
    def __init__(self, guards: Guards, finding: GuardResult, needs: Needs, places: Places) -> None:
        self._guards, self._finding, self._needs, self._places = guards, finding, needs, places
        self._census, self._roots = guards.census, guards.layout.roots

    def summary(self) -> str:
        """A clause, of which the file is the subject."""
        finding, needs = self._finding, self._needs
        state, way, exposure = finding.state, finding.way, finding.exposure
        if state is State.NOTHING_LACKS:
            return "uses nothing that the CPU lacks"
        if state is State.REACHED and way and way.step.demand:
            start = self._roots[way.functions[0]].value
            return f"reaches {needs.titles([way.step.demand])} from {start}, with no test of the CPU"
        if state is State.WRONG_TEST and way and way.step.demand:
            return f"has a test of the CPU that passes on this one, and leads to {needs.titles([way.step.demand])}"
        guarded = exposure.users - finding.untested if exposure and state is State.DISPATCHED else ()
        used = self._used_by(guarded or finding.untested) or needs.blocked
        what, doubt = needs.titles(used), "" if used & needs.lacking else " (which the CPU may lack)"
        if state is State.DISPATCHED:
            rest = needs.titles(self._used_by(finding.untested))
            but = f", but for a few exports that need {rest}" * bool(finding.untested)
            return f"uses {what}{doubt} only behind tests of the CPU{but}"
        if state is State.WHOLE:
            return f"uses {what} throughout: it was built for a newer CPU"
        if state is State.EXPORTED and exposure:
            return (
                f"uses {what}{doubt} in {counted(len(exposure.exports), 'export')}, with no test of the CPU on the way"
            )
        if not self._guards.checks.any:
            return f"uses {what}{doubt} and is not seen to test the CPU, but that code may not be run"
        return f"tests the CPU, but not all of its use of {what}{doubt} is seen to be behind a test"

    def figures(self) -> str | None:
        finding, total = self._finding, counted(len(self._census.starts), "function")
        state, exposure, spread = finding.state, finding.exposure, finding.spread
        if spread:
            older = (
                f", and {1 - spread.older_share:.0%} of its vector code is in AVX's encodings" if spread.newer else ""
            )
            return f"{len(finding.untested):,} of its {total} would fault{older}"
        if state in (State.NOTHING_LACKS, State.REACHED, State.WRONG_TEST):
            return None
        if state is State.WHOLE and exposure:
            exports = counted(self._guards.exported_functions, "export")
            return f"{len(exposure.exports):,} of its {exports} lead to such code"
        users = f"{len(self._census.blocked_by(self._needs.blocked)):,} of its {total} would fault if they were run"
        if state is State.DISPATCHED:
            return users
        if exposure is None or exposure.unfollowed:
            return f"{users}; the ways to them are too many to follow"
        return (
            f"{users}; no test with a fallback was found before {self._names(finding.untested)}"
            if finding.untested
            else users
        )

    def lone_exports(self) -> str | None:
        finding, needs = self._finding, self._needs
        exposure, faults = finding.exposure, finding.state in (State.REACHED, State.WHOLE)
        uncalled = finding.state is State.DISPATCHED and Root.MODULE in self._roots.values()
        if exposure and exposure.exports and not faults and not uncalled:
            what = needs.titles(self._used_by(exposure.below(exposure.exports) & exposure.users))
            names = self._names(exposure.exports)
            subject, one = (
                (f"export {names} needs", "it") if len(exposure.exports) == 1 else (f"exports {names} need", "one")
            )
            return f"The {subject} {what}, with no test of the CPU. A program that calls {one} must test first."
        return None

    def lzcnt(self) -> str | None:
        needs, faults = self._needs, self._finding.state in (State.REACHED, State.WHOLE)
        # In a function that also has a faulting instruction, whatever guards that one guards the lzcnt too.
        alone = self._census.blocked_by(needs.misread) - (set() if faults else self._census.blocked_by(needs.lacking))
        if not alone:
            return None
        return (
            f"lzcnt is in {self._names(alone)}. This CPU runs it as bsr, which does not fault but gives a wrong "
            "result. Unless a test of the CPU keeps it away, rebuild without -mlzcnt or the -march that implies it."
        )

    def _used_by(self, functions: Iterable[int]) -> frozenset[Demand]:
        return self._needs.blocked & self._census.demands_of(functions)

    def _names(self, starts: Iterable[int]) -> str:
        ordered, names = sorted(starts), []
        for place in map(self._places.function, ordered[:_MOST_NAMES]):
            name = _PARAMETERS.sub("", readable_name(place.function or "")) or f"the code at {place.address:#x}"
            names.append(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...")
        return listed(names + [f"{len(ordered) - _MOST_NAMES:,} more"] * (len(ordered) > _MOST_NAMES))
