"""Libraries that choose their code at run time: the variable that forced the choice, and the switch that limits it."""

import os
import re
from collections.abc import Iterator

from gdbext.cpu.features import catalogue, feature, levels
from gdbext.cpu.lookup import named_model
from gdbext.diagnose.advice.data import AdviceRow, builds_on, expanded, rows
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import in_prose
from gdbext.usage.spread import Built

__all__ = ["override", "switches"]

_LONGEST_VALUE = 60
_LONGEST_VALUE_READ = 4096


def override(situation: Situation) -> str | None:
    """As NAME=value, cut short: the variable that made the library take the path that faulted."""
    row = _forcing(situation)
    return _shown(situation, row) if row else None


def switches(situation: Situation) -> Iterator[str]:
    """Changes to the environment or the command line that keep the library from the extensions."""
    titles = situation.titles
    if forcing := _forcing(situation):
        yield (
            f"Run `unset {forcing['variable']}`, or stop the script or program that sets it: "
            f"{_shown(situation, forcing)} makes {forcing['library']} use {titles} without asking the CPU."
        )
        return
    owners = _owners(situation)
    for owner in owners:
        library = owner["library"]
        row = _setting(situation, library) if _chooses(situation, owner, Built.WHOLE, Built.UNCHECKED) else None
        if row is None or _in_effect(situation, row["setting"]):
            continue
        # A loaded JIT compiler is a suspect, never proof: any library may map code of its own.
        wrote = "may have written" if len(owners) > 1 else "probably wrote"
        start = f"As {library} is loaded, it {wrote} this code: run with" if situation.generated else "Run it with"
        yield f"{start} `{row['setting']}`, which keeps {library} from using {titles}. {row['note']}".rstrip()


def _owners(situation: Situation) -> list[AdviceRow]:
    """The library that the code belongs to; for generated code, each one that could have written it."""
    libraries = rows("libraries", situation.arch)
    if situation.generated:
        loaded = [os.path.basename(path) for path in situation.system.loaded]
        suspects = [row for row in libraries if any(_matches(row["jit"], name) for name in loaded)]
        return [row for row in suspects if _matches(row["jit_function"], situation.function or "")] or suspects
    clues = {
        "function": (situation.function or "").removeprefix("void "),  # a template instance starts with its return type
        "file": os.path.basename(situation.file or ""),
    }
    return [row for column, clue in clues.items() for row in libraries if _matches(row[column], clue)][:1]


def _matches(pattern: str, text: str) -> bool:
    return bool(pattern and re.match(pattern, text))


def _chooses(situation: Situation, owner: AdviceRow, *fixed: Built) -> bool:
    """False where the file was built in one of the ways that leave the library no choice."""
    return bool(owner["split"]) or situation.built not in fixed


def _forcing(situation: Situation) -> AdviceRow | None:
    libraries = {owner["library"] for owner in _owners(situation) if _chooses(situation, owner, Built.WHOLE)}
    names = situation.extensions
    for row in rows("overrides", situation.arch):
        value = situation.system.environment.get(row["variable"], "")[:_LONGEST_VALUE_READ]
        selected = row["library"] in libraries and re.fullmatch(row["value"], value)
        if selected and names and names <= _selected(situation.arch, row["selects"], value):
            return row
    return None


def _selected(arch: str, cell: str, value: str) -> frozenset[str]:
    """The features that a variable's value turns on."""
    known = catalogue(arch)
    if cell == "<cpu>":
        model = named_model(value)
        return frozenset(filter(model.may_have, known)) if model else frozenset()
    if cell == "<features>":  # LLVM spells a feature as the compilers' flag does, and the last word on it wins
        signs = {word[1:]: word[0] for word in value.replace(" ", "").split(",") if word}
        on = [
            name for name, row in known.items() if signs.get(re.sub(r"^-m|^\+", "", row.compiler_flag or name)) == "+"
        ]
        return frozenset(name for name in known if any(builds_on(arch, listed, [name]) for listed in on))
    return expanded(arch, cell)


def _shown(situation: Situation, row: AdviceRow) -> str:
    value = in_prose(situation.system.environment[row["variable"]])
    return f"{row['variable']}={value[:_LONGEST_VALUE]}{'...' * (len(value) > _LONGEST_VALUE)}"


def _setting(situation: Situation, library: str) -> AdviceRow | None:
    """The fastest setting that the CPU is known to run, else the most modest that it may."""
    arch, cpu, names, doubtful = situation.arch, situation.cpu, situation.extensions, None
    for row in rows("switches", arch):
        if row["library"] != library or not names or not all(_avoids(arch, row, name) for name in names):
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


def _in_effect(situation: Situation, setting: str) -> bool:
    variable, _, value = setting.partition("=")
    return situation.system.environment.get(variable) == value.strip("'")
