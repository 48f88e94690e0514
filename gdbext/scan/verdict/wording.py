"""What was found in one file, in words."""

from collections.abc import Iterable

from gdbext.evidence.code.demangle import readable_name, without_parameters
from gdbext.isa.instruction import Demand
from gdbext.scan.analysis.guards import GuardResult, Guards, Safety
from gdbext.scan.program.layout import Root
from gdbext.scan.verdict.needs import Needs
from gdbext.scan.verdict.places import Places
from gdbext.words import counted, listed

__all__ = ["Wording"]

_MOST_NAMES = 3
_LONGEST_NAME = 60


class Wording:
    def __init__(self, guards: Guards, finding: GuardResult, needs: Needs, places: Places) -> None:
        self._guards, self._finding, self._needs, self._places = guards, finding, needs, places
        self._census, self._layout = guards.census, guards.layout

    def summary(self) -> str:
        """A clause, of which the file is the subject."""
        finding, needs = self._finding, self._needs
        state, way = finding.state, finding.way
        if state is Safety.NOTHING_LACKS:
            return "uses nothing that the CPU lacks"
        if state is Safety.REACHED and way and way.step.demand:
            start = self._layout.roots.get(way.functions[0], Root.ENTRY).value
            test = "past a test of the CPU that lets this one through" if way.tested else "with no test of the CPU"
            return f"reaches {needs.titles([way.step.demand])} from {start}, {test}"
        if finding.refuses:
            return "tests the CPU as it starts, and on this one goes no further"
        if state is Safety.WRONG_TEST and way and way.step.demand:
            return f"tests the CPU, and on this one may still get to {needs.titles([way.step.demand])}"
        guarded = self._guards.program.holders - finding.untested if state is Safety.DISPATCHED else ()
        used = self._used_by(guarded or finding.untested) or needs.blocked
        what, doubt = needs.titles(used), "" if used & needs.lacking else " (which the CPU may lack)"
        if state is Safety.DISPATCHED and not self._guards.tests_cpu:
            return f"holds {what}{doubt}, but nothing leads there"
        if state is Safety.DISPATCHED:
            rest = needs.titles(self._used_by(finding.untested))
            but = f", but has exports that need {rest}" * bool(finding.untested)
            return f"uses {what}{doubt} only behind tests of the CPU{but}"
        if state is Safety.WHOLE:
            return f"uses {what} throughout: it was built for a newer CPU"
        if state is Safety.EXPORTED:
            test = "that is known to keep this one out" if self._guards.tests_cpu else "on the way"
            return f"uses {what}{doubt} in {counted(len(finding.exports), 'export')}, with no test of the CPU {test}"
        if not self._guards.tests_cpu:
            return f"uses {what}{doubt} and is not seen to test the CPU, but that code may not be run"
        return f"tests the CPU, but not all of its use of {what}{doubt} is seen to be behind a test"

    def figures(self) -> str | None:
        finding, total = self._finding, counted(len(self._census.starts), "function")
        state, spread = finding.state, finding.spread
        if spread:
            older = (
                f", and {1 - spread.older_share:.0%} of its vector code is in AVX's encodings" if spread.newer else ""
            )
            return f"{len(finding.untested):,} of its {total} would fault{older}"
        if state in (Safety.NOTHING_LACKS, Safety.REACHED):
            return None
        if state is Safety.WHOLE:
            return f"{counted(len(finding.exports), 'export')} of its {total} lead to such code"
        if state is Safety.DISPATCHED:
            return f"{len(self._guards.program.holders):,} of its {total} are for newer CPUs"
        figures = [f"{len(finding.untested):,} of its {total} would fault, and may be reached"]
        if not finding.complete:
            figures.append("the ways to them are too many to follow")
        elif finding.way and (edge := finding.way.unresolved):
            function = self._places.function(self._census.function_at(edge.site) or edge.site)
            at = (
                function.address
                + (edge.site if edge.escapes else edge.doubt or 0)
                - (self._census.function_at(edge.site) or edge.site)
            )
            figures.append(
                f"a pointer that leads there is given away at {at:#x}"
                if edge.escapes
                else f"the branch at {at:#x} could go either way"
            )
        return "; ".join(figures)

    def lone_exports(self) -> str | None:
        finding, needs = self._finding, self._needs
        faults = finding.state in (Safety.REACHED, Safety.WHOLE)
        if not finding.exports or faults or (finding.state is Safety.DISPATCHED and self._layout.is_module):
            return None
        what, names = needs.titles(self._used_by(finding.untested)), self._names(finding.exports)
        subject, one = (
            (f"export {names} needs", "it") if len(finding.exports) == 1 else (f"exports {names} need", "one")
        )
        return f"The {subject} {what}, and no test keeps this CPU out. A program that calls {one} must test first."

    def lzcnt(self) -> str | None:
        needs, faults = self._needs, self._finding.state in (Safety.REACHED, Safety.WHOLE)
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
            name = without_parameters(readable_name(place.function or "")) or f"the code at {place.address:#x}"
            names.append(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...")
        return listed(names + [f"{len(ordered) - _MOST_NAMES:,} more"] * (len(ordered) > _MOST_NAMES))
