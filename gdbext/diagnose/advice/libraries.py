"""Libraries that choose their code at run time: the variable that forced the choice, and the switch that limits it."""

import os
import re
from collections.abc import Iterable, Iterator

from gdbext.cpu.features import feature, levels
from gdbext.diagnose.advice.data import AdviceRow, builds_on, expanded, rows
from gdbext.diagnose.case import Case
from gdbext.usage.spread import Built
from gdbext.words import listed

__all__ = ["override", "switches"]

_LONGEST_VALUE = 60
_LONGEST_VALUE_READ = 4096


def override(case: Case) -> tuple[str, str] | None:
    """The variable, with its value cut short, that made the library take the path that faulted."""
    support = case.support
    in_the_way = support.missing or support.disabled or support.unknown
    if not in_the_way and case.crash.emulator and case.instruction:
        in_the_way = case.instruction.needs
    row = _forcing(case, in_the_way)
    return (row["variable"], _shown(case, row)) if row else None


def switches(case: Case, names: Iterable[str]) -> Iterator[str]:
    """Changes to the environment or the command line that keep the library from `names`."""
    names = frozenset(names)
    titles = listed(case.titles(names))
    if forcing := _forcing(case, names):
        variable, library = forcing["variable"], forcing["library"]
        yield (
            f"Run `unset {variable}`, or stop the script or program that sets it: {variable}={_shown(case, forcing)} "
            f"makes {library} use {titles} without asking the CPU."
        )
        return
    owners = _owners(case)
    for owner in owners:
        library = owner["library"]
        row = _setting(case, library, names) if _chooses(case, owner, Built.WHOLE, Built.UNCHECKED) else None
        if row is None or _in_effect(case, row["setting"]):
            continue
        # A loaded JIT compiler is a suspect, never proof: any library may map code of its own.
        wrote = "may have written" if len(owners) > 1 else "probably wrote"
        start = f"As {library} is loaded, it {wrote} this code: run with" if case.location.generated else "Run it with"
        yield f"{start} `{row['setting']}`, which keeps {library} from using {titles}. {row['note']}".rstrip()


def _owners(case: Case) -> list[AdviceRow]:
    """The library that the code belongs to; for generated code, each one that could have written it."""
    libraries = rows("libraries", case.arch)
    if case.location.generated:
        loaded = [os.path.basename(path) for path in (*case.crash.libraries, case.crash.executable or "")]
        return [row for row in libraries if any(_matches(row["jit"], name) for name in loaded)]
    # A demangled template instance starts with its return type.
    function = (case.location.function or "").removeprefix("void ")
    clues = {
        "function": function,
        "file": os.path.basename(case.location.file or ""),
    }
    return [row for column, clue in clues.items() for row in libraries if _matches(row[column], clue)][:1]


def _matches(pattern: str, text: str) -> bool:
    return bool(pattern and re.match(pattern, text))


def _chooses(case: Case, owner: AdviceRow, *fixed: Built) -> bool:
    """False where the file was built in one of the ways that leave the library no choice."""
    return bool(owner["split"]) or case.spread is None or case.spread.built not in fixed


def _forcing(case: Case, names: frozenset[str]) -> AdviceRow | None:
    libraries = {owner["library"] for owner in _owners(case) if _chooses(case, owner, Built.WHOLE)}
    for row in rows("overrides", case.arch):
        value = case.crash.environment.get(row["variable"], "")[:_LONGEST_VALUE_READ]
        selected = row["library"] in libraries and re.fullmatch(row["value"], value)
        if selected and names and names <= expanded(case.arch, row["selects"]):
            return row
    return None


def _shown(case: Case, row: AdviceRow) -> str:
    """A backtick would make a command of what follows it."""
    value = case.crash.environment[row["variable"]].replace("`", "'")
    return value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "..."


def _setting(case: Case, library: str, names: frozenset[str]) -> AdviceRow | None:
    """The fastest setting that the CPU is known to run, else the most modest that it may."""
    cpu, doubtful = case.crash.cpu, None
    for row in rows("switches", case.arch):
        if row["library"] != library or not names or not all(_avoids(case.arch, row, name) for name in names):
            continue
        answers = {cpu.can_use(name) if cpu else None for name in row["needs"].split()}
        if answers <= {True}:
            return row
        if False not in answers:
            doubtful = row
    return doubtful


def _avoids(arch: str, row: AdviceRow, name: str) -> bool:
    if row["avoids"] == "*":
        return feature(arch, name).level not in levels(arch)[:1]
    return builds_on(arch, name, row["avoids"].split())


def _in_effect(case: Case, setting: str) -> bool:
    variable, _, value = setting.partition("=")
    return case.crash.environment.get(variable) == value.strip("'")
