"""Compiler options: those that brought an extension, and the one that suits the CPU."""

import re
from functools import lru_cache

from gdbext.cpu.backend import backend_of
from gdbext.cpu.features import catalogue, levels
from gdbext.cpu.model import Cpu
from gdbext.cpu.registry import Family, family_of
from gdbext.diagnose.advice.data import AdviceRow, builds_on, expanded, rows
from gdbext.diagnose.advice.situation import Situation
from gdbext.words import listed

__all__ = ["aims_at_newer_cpu", "asked_for_in_source", "change_of_flags", "suitable_option"]

_FLAGS_SHOWN = 4
_TARGET_FLAG = re.compile(r"(?:-march=|-mcpu=|-C ?target-cpu=|GO(?:AMD64|ARM64|ARM|RISCV64)=)([\w.+-]{1,400})")
_FPU_FLAG = re.compile(r"-mfpu=[\w-]{1,40}")


def change_of_flags(situation: Situation) -> str:
    """A phrase to follow "rebuild it". Where the file records no flags, it names the usual ones."""
    culprits, target = _culprits(situation), _target(situation)
    if target is None:
        return f"without {_listed(culprits, 'and') or f'the options that turn {situation.titles} on'}"
    option = suitable_option(situation)
    if culprits:
        culprits += ["-mthumb"] * ("-marm" in option and situation.thumb)
        flags = situation.build.flags if situation.build else ()
        if option.startswith("-march=") and not any(map(_TARGET_FLAG.fullmatch, culprits)):
            # The last -march counts, so one that is there must go too.
            culprits += [flag for flag in flags if flag.startswith("-march=") and flag not in (option, "-march=x86-64")]
        return f"with `{option}` in place of {_listed(culprits, 'and')}"
    own = [] if target["language"] else [_as_option(situation.arch, f.compiler_flag) for f in situation.features]
    guesses = _listed([flag for flag in dict.fromkeys([target["usual"], *own]) if flag], "or")
    return f"with `{option}`" + (f" in place of any {guesses}" if guesses else "")


def suitable_option(situation: Situation) -> str:
    """What makes this code's compiler build for the CPU. Empty for an architecture without rows in targets.tsv."""
    target = _target(situation)
    if target is None:
        return ""
    march, ladder = _march(situation, target["baseline"]), levels(situation.arch)
    number = ladder.index(march) + 1 if march in ladder else 1
    return target["option"].format(march=_spelled_for_compiler(situation, march), number=number)


def aims_at_newer_cpu(situation: Situation) -> bool:
    """A dispatcher's kernels are built with -m flags. Code that is built for a whole CPU is none of those."""
    return any(map(_TARGET_FLAG.fullmatch, _culprits(situation)))


def asked_for_in_source(situation: Situation) -> bool:
    """Whether the flags are this code's own, aim at a known CPU, and add nothing that may bring the extensions."""
    arch, build, cpu = situation.arch, situation.build, situation.cpu
    if build is None or build.source not in ("dwarf", "go-build-info") or _culprits(situation):
        return False
    added = [row.name for row in catalogue(arch).values() if row.compiler_flag in build.flags]
    aims = [_cpu_named_by(arch, flag) for flag in build.flags if _TARGET_FLAG.fullmatch(flag)]
    # gcc records the CPU that it was configured for as if it had been asked for. With none, it builds for the baseline.
    known = any(aims) if aims else build.flags_recorded and (build.compiler or "").startswith("gcc ")
    return known and all(cpu and cpu.can_use(name) for name in added)


def _target(situation: Situation) -> AdviceRow | None:
    targets = rows("targets", situation.arch)
    own = [row for row in targets if row["language"] == (situation.language or "").lower()]
    for row in own or [row for row in targets if not row["language"]]:
        lacking = not row["lacks"] or any(map(situation.lacks, row["lacks"].split()))
        if lacking and (not row["levels"] or _march(situation, row["baseline"]) in row["levels"].split()):
            return row
    return None


def _march(situation: Situation, baseline: str) -> str:
    """A level where there is one: unlike a model's, its code also runs on other CPUs of the same age."""
    arch, cpu, names = situation.arch, situation.cpu, situation.extensions
    if cpu is None:
        return baseline
    if cpu.level:
        usable = levels(arch)[: levels(arch).index(cpu.level) + 1]
        return next((level for level in reversed(usable) if names.isdisjoint(expanded(arch, level))), baseline)
    return cpu.march if cpu.march and cpu.model and not any(map(cpu.model.may_have, names)) else baseline


def _spelled_for_compiler(situation: Situation, march: str) -> str:
    compiler, _, version = ((situation.build and situation.build.compiler) or "").partition(" ")
    for row in rows("spellings", situation.arch):
        if row["name"] == march and compiler in row["compilers"].split() and _numbers(version) < _numbers(row["since"]):
            march = row["before"]
    return march


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)]


def _culprits(situation: Situation) -> list[str]:
    """The recorded flags that bring the extensions, then those that bring anything else that this CPU cannot run."""
    arch, names, build = situation.arch, situation.extensions, situation.build
    if build is None:
        return []
    if build.native:
        return ["-march=native"]  # gcc records what it stood for, which the user will find in no makefile
    aims = {flag: _cpu_named_by(arch, flag) for flag in build.flags if _TARGET_FLAG.fullmatch(flag)}
    # A target that is not known here may bring anything.
    found = [flag for flag, aim in aims.items() if aim is None or any(map(aim.has, names))]
    if any(builds_on(arch, name, ["vfp"]) for name in names):
        found += filter(_FPU_FLAG.fullmatch, build.flags)
    unwanted = [f for f in catalogue(arch).values() if builds_on(arch, f.name, names) or situation.lacks(f.name)]
    for features in (situation.features, unwanted):
        found += [flag for flag in build.flags if any(flag == f.compiler_flag for f in features)]
    if found:  # compilers use the features of the levels unasked
        found += [flag for flag, aim in aims.items() if aim and any(f.level and aim.has(f.name) for f in unwanted)]
    return list(dict.fromkeys(found))


def _cpu_named_by(arch: str, flag: str) -> Cpu | None:
    match = _TARGET_FLAG.fullmatch(flag)
    name = match and (f"x86-64-{match[1]}".removesuffix("-v1") if flag.startswith("GOAMD64") else match[1])
    family = family_of(arch)
    # A 32-bit Arm target leaves the floating-point unit, and so NEON, to the compiler's defaults.
    if not name or family is None or arch in ("arm", "thumb"):
        return None
    return _named_cpu(family, name)


@lru_cache(64)
def _named_cpu(family: Family, name: str) -> Cpu | None:
    return backend_of(family).find_named(name)


def _as_option(arch: str, flag: str | None) -> str | None:
    """A suffix for `-march` is shown in its place."""
    if flag is None or flag.startswith("-"):
        return flag
    return f"-march={'rv64gc' if arch == 'riscv64' else '...'}{flag}"


def _listed(flags: list[str], conjunction: str) -> str:
    shown = [f"`{flag}`" for flag in flags[:_FLAGS_SHOWN]]
    return listed([*shown, "the like"] if flags[_FLAGS_SHOWN:] else shown, conjunction)
