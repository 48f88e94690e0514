"""Named Arm and RISC-V CPUs, from a family's cpus.tsv."""

import re
from collections.abc import Mapping
from functools import cache

from gdbext.cpu.features import catalogue, levels
from gdbext.cpu.model import Cpu, NamedCpu
from gdbext.tables import read_table

__all__ = ["design_named", "design_with_id", "designs", "named_cpu"]

_VENDOR = re.compile(r"^(?:aws|amazon|arm(?=cortex|neoverse))")
_RASPBERRY = re.compile(r"^(?:raspberrypi|raspi|rpi|pi)(\d+|zero2?)(?:model)?[abw]?$")


@cache
def designs(arch: str) -> Mapping[str, NamedCpu]:
    return {name: _design(arch, name) for name in _rows(arch)}


def design_named(arch: str, spelling: str) -> NamedCpu | None:
    wanted = _plain(spelling)
    return next((m for m in designs(arch).values() if wanted in map(_plain, (m.name, m.title, *m.aliases))), None)


def design_with_id(arch: str, implementer: int, part: int) -> NamedCpu | None:
    wanted = f"{implementer:x}:{part:x}"
    return next((designs(arch)[name] for name, row in _rows(arch).items() if wanted in row["ids"].split()), None)


def named_cpu(arch: str, spelling: str) -> Cpu | None:
    model = design_named(arch, spelling)
    if model is None:
        return None
    generic = f"What {model.name} does not guarantee counts as missing, though many such CPUs have more."
    return Cpu(
        arch,
        "option",
        name=model.title,
        present=frozenset(model.features & catalogue(arch).keys()),
        absent=frozenset(name for name in catalogue(arch) if not model.may_have(name)),
        model=model,
        remarks=(generic,) if model.title.startswith("any ") else (),
    )


def _plain(spelling: str) -> str:
    return _RASPBERRY.sub(r"pi\1", _VENDOR.sub("", re.sub(r"[\W_]", "", spelling.lower())))


@cache
def _rows(arch: str) -> dict[str, dict[str, str]]:
    return {row["name"]: row for row in read_table(__file__, f"{arch}/cpus.tsv")}


def _changes(arch: str, name: str) -> dict[str, str]:
    row = _rows(arch)[name]
    inherited = _changes(arch, row["like"]) if row["like"] else {}
    return inherited | {change[1:]: change[0] for change in row["changes"].split()}


def _design(arch: str, name: str) -> NamedCpu:
    row, ladder = _rows(arch)[name], levels(arch)
    reached = ladder[: ladder.index(row["march"]) + 1] if row["march"] in ladder else ()
    marks = {known.name: "+" for known in catalogue(arch).values() if known.level in reached} | _changes(arch, name)
    features, varying = (frozenset(flag for flag in marks if marks[flag] == mark) for mark in "+?")
    return NamedCpu(name, row["title"], row["march"], features, varying=varying, aliases=tuple(row["aliases"].split()))
