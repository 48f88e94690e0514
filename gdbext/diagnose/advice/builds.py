"""Another build of the code: one that is published, or the options to make one with."""

import re
from collections.abc import Iterator
from functools import lru_cache

from gdbext.cpu.backend import backend_of
from gdbext.cpu.features import catalogue, levels
from gdbext.cpu.model import Cpu
from gdbext.cpu.registry import Family, family_of
from gdbext.diagnose.advice.data import AdviceRow, builds_on, expanded, rows
from gdbext.diagnose.case import Case
from gdbext.usage.spread import Built
from gdbext.words import listed

__all__ = ["baseline_package", "guard_the_call", "rebuild"]

_FLAGS_SHOWN = 4
_TARGET_FLAG = re.compile(r"(?:-march=|-mcpu=|-C ?target-cpu=|GO(?:AMD64|ARM64|ARM|RISCV64)=)([\w.+-]{1,400})")
_FPU_FLAG = re.compile(r"-mfpu=[\w-]{1,40}")
_VERSION = re.compile(r"\d[\w.]{0,30}")


def baseline_package(case: Case, names: frozenset[str]) -> Iterator[str]:
    cpu, package = case.crash.cpu, case.crash.package
    if package and package.manager != "pip":
        return
    for row in rows("packages", case.arch):
        needs = expanded(case.arch, row["needs"])
        runs = needs.isdisjoint(names) and not (cpu and any(cpu.can_use(name) is False for name in needs))
        if runs and re.match(row["file"], case.location.file or ""):
            pin = f"=={package.version}" if package and _VERSION.fullmatch(package.version) else ""
            yield f"Install the build of {row['project']} for older CPUs: `{row['command'].format(pin=pin)}`."


def rebuild(case: Case, names: frozenset[str]) -> str:
    titles = listed(case.titles(names))
    if case.location.generated:
        return f"Tell the JIT compiler that wrote this code not to use {titles}, and report it there."
    owner = _owner(case)
    culprits = _culprits(case, names)
    # A dispatcher's kernels are built with -m flags. Code built for a whole CPU is other code in the same file.
    if case.spread and case.spread.built is Built.DISPATCHED and not any(map(_TARGET_FLAG.fullmatch, culprits)):
        return (
            f"Try another version of {owner}, and send its authors this report: it has code for older CPUs too, so "
            f"its test for {titles} is wrong or is skipped here. If you built it yourself, "
            "check that only its kernels are compiled for a newer CPU."
        )
    if not culprits and _target_recorded(case):
        return (
            f"Install a build of {owner} without {titles}. Its recorded flags do not ask for that, so its source does, "
            "in assembly or a target attribute: make that code test the CPU first, or leave it out of the build."
        )
    start = f"Install a build of {owner} without {titles}"
    targets = _toolchain(case)
    if not targets:
        return f"{start}, or rebuild it without {_flags(culprits, 'and') or 'the options that turn that on'}."
    march = _march(case, names, targets[-1]["baseline"])
    target = next(row for row in targets if _suits(case, row, march))
    ladder = levels(case.arch)
    option = target["option"].format(march=march, number=ladder.index(march) + 1 if march in ladder else 1)
    if culprits:
        culprits += ["-mthumb"] * bool("-marm" in option and case.in_thumb_state)
        return f"{start}, or rebuild it with `{option}` in place of {_flags(culprits, 'and')}."
    guesses = [
        target["usual"],
        *(_as_option(case, f.compiler_flag) for f in case.features(names) if not target["language"]),
    ]
    dropped = _flags([flag for flag in dict.fromkeys(guesses) if flag], "or")
    return f"{start}, or rebuild it with `{option}`{f' in place of {dropped}' if dropped else ''}."


def guard_the_call(case: Case, names: frozenset[str]) -> Iterator[str]:
    """A library of kernels leaves the test to its caller, unless it faults as it loads."""
    image = case.crash.image
    unchecked = case.spread is not None and case.spread.built is Built.UNCHECKED
    if unchecked and image and not image.main and case.location.loading is False:
        titles = listed(case.titles(names))
        yield f"If {_owner(case)} is meant only for CPUs with {titles}, its caller must test for that."


def _target_recorded(case: Case) -> bool:
    """Whether the flags are this code's own, name a known CPU, and add nothing that may bring more with it."""
    build, cpu = case.crash.build, case.crash.cpu
    if (
        build is None
        or build.source not in ("dwarf", "go-build-info")
        or not any(_target_of(case, flag) for flag in build.flags)
    ):
        return False
    added = [row.name for row in catalogue(case.arch).values() if row.compiler_flag in build.flags]
    return all(cpu and cpu.can_use(name) for name in added)


def _owner(case: Case) -> str:
    package, file = case.crash.package, case.subject.replace("`", "'")  # a backtick would start a command
    return f"{package.name} ({file})" if package and package.name != file else file


def _toolchain(case: Case) -> list[AdviceRow]:
    targets = rows("targets", case.arch)
    own = [row for row in targets if row["language"] == (case.language or "").lower()]
    return own or [row for row in targets if not row["language"]]


def _suits(case: Case, target: AdviceRow, march: str) -> bool:
    cpu = case.crash.cpu
    lacking = not target["lacks"] or any(cpu and cpu.has(name) is False for name in target["lacks"].split())
    return lacking and (not target["levels"] or march in target["levels"].split())


def _march(case: Case, names: frozenset[str], baseline: str) -> str:
    """A level where there is one: unlike a model's, its code also runs on other CPUs of the same age."""
    cpu = case.crash.cpu
    if cpu is None:
        return baseline
    if cpu.level:
        ladder = levels(case.arch)
        usable = ladder[: ladder.index(cpu.level) + 1]
        return next((level for level in reversed(usable) if names.isdisjoint(expanded(case.arch, level))), baseline)
    return cpu.march if cpu.march and cpu.model and not any(map(cpu.model.may_have, names)) else baseline


def _culprits(case: Case, names: frozenset[str]) -> list[str]:
    """The recorded flags that bring `names`, or anything else that this CPU cannot run."""
    cpu = case.crash.cpu
    unwanted = {
        row.compiler_flag
        for row in catalogue(case.arch).values()
        if builds_on(case.arch, row.name, names) or (cpu and cpu.can_use(row.name) is False)
    }
    if case.crash.build and case.crash.build.native:
        return ["-march=native"]  # gcc records what it stood for, which the user will find in no makefile
    targets = [flag for flag in case.build_flags if _TARGET_FLAG.fullmatch(flag)]
    # A target that is not known here may bring anything.
    suspects = [flag for flag in targets if (aim := _target_of(case, flag)) is None or any(map(aim.has, names))]
    if any(builds_on(case.arch, name, ["vfp"]) for name in names):
        suspects += [flag for flag in case.build_flags if _FPU_FLAG.fullmatch(flag)]
    own = {f.compiler_flag for f in case.features(names)}
    return list(
        dict.fromkeys(
            [
                *suspects,
                *(flag for flag in case.build_flags if flag in own),
                *(flag for flag in case.build_flags if flag in unwanted),
            ]
        )
    )


def _target_of(case: Case, flag: str) -> Cpu | None:
    match = _TARGET_FLAG.fullmatch(flag)
    name = match and (f"x86-64-{match[1]}".removesuffix("-v1") if flag.startswith("GOAMD64") else match[1])
    family = family_of(case.arch)
    # A 32-bit Arm target leaves the floating-point unit, and so NEON, to the compiler's defaults.
    if not name or family is None or case.arch in ("arm", "thumb"):
        return None
    return _named_cpu(family, name)


@lru_cache(64)
def _named_cpu(family: Family, name: str) -> Cpu | None:
    return backend_of(family).find_named(name)


def _as_option(case: Case, flag: str | None) -> str | None:
    """A suffix for `-march` is shown in its place."""
    if flag is None or flag.startswith("-"):
        return flag
    return f"-march={'rv64gc' if case.arch == 'riscv64' else '...'}{flag}"


def _flags(flags: list[str], conjunction: str) -> str:
    shown = [f"`{flag}`" for flag in flags[:_FLAGS_SHOWN]]
    return listed([*shown, "the like"] if flags[_FLAGS_SHOWN:] else shown, conjunction)
