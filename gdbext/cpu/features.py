"""The catalogue: what each feature is, how a CPU reports it and which CPUs have it."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from gdbext.cpu.registry import Family, family_of
from gdbext.tables import read_table

__all__ = ["AT_HWCAP", "CpuidBit", "Feature", "HwcapBit", "catalogue", "feature", "level_needed", "levels"]


class CpuidBit(NamedTuple):
    leaf: int
    subleaf: int
    register: str
    bit: int


AT_HWCAP = {1: 16, 2: 26, 3: 29}
"""The entry of the auxiliary vector for each word (Linux's include/uapi/linux/auxvec.h)."""


class HwcapBit(NamedTuple):
    word: int
    """1 for AT_HWCAP, 2 for AT_HWCAP2, 3 for AT_HWCAP3."""
    bit: int


class Feature(NamedTuple):
    name: str
    """As Linux spells it."""
    title: str
    about: str
    family: str
    """What a headline calls it: "AVX-512" for all of its parts."""
    state: str | None = None
    """The registers that the kernel must switch on for it."""
    level: str | None = None
    compiler_flag: str | None = None
    """An option, or, without a leading dash, a suffix for `-march`."""
    requires: frozenset[str] = frozenset()
    """Its direct prerequisites."""
    dropped: bool = False
    """Current CPUs no longer have it, so a newer one does not help."""
    cpus: str = ""
    """Which CPUs have it, in a phrase; empty where that is not known."""
    intel: str | None = None
    amd: str | None = None
    cpuid: CpuidBit | None = None
    hwcap: HwcapBit | None = None
    linux_since: tuple[int, ...] | None = None
    """The first kernel whose /proc/cpuinfo always shows it. None: its absence there proves nothing."""
    implied_by: str | None = None
    """A feature that includes these instructions, whatever this flag says."""
    comes_with: str | None = None
    """A feature that no real CPU has without this one. It settles a level where this one is unknown."""


@lru_cache(64)
def catalogue(arch: str) -> Mapping[str, Feature]:
    """Every feature of `arch` by name; empty for an architecture that has no catalogue."""
    family = family_of(arch)
    return _load(family) if family else {}


@lru_cache(4096)
def feature(arch: str, name: str) -> Feature:
    """The catalogue's row, or one that says no more than the name."""
    return catalogue(arch).get(name) or Feature(name, title=name, about="", family=name)


def levels(arch: str) -> tuple[str, ...]:
    family = family_of(arch)
    return family.levels if family else ()


def level_needed(arch: str, names: Iterable[str]) -> str | None:
    """The lowest level that has all of `names`, or None if no level does."""
    ladder = levels(arch)
    wanted = {feature(arch, name).level for name in names}
    if not ladder or None in wanted:
        return None
    return next((level for level in reversed(ladder) if level in wanted), ladder[0])


@cache
def _load(family: Family) -> Mapping[str, Feature]:
    return MappingProxyType(
        {row["name"]: _feature(row) for row in read_table(__file__, f"{family.package}/features.tsv")}
    )


def _feature(row: dict[str, str]) -> Feature:
    cell = {column: text for column, text in row.items() if text}.get
    return Feature(
        name=row["name"],
        title=row["title"],
        about=row["about"],
        family=cell("family", row["title"]),
        state=cell("state"),
        level=cell("level"),
        compiler_flag=cell("compiler_flag"),
        requires=frozenset(cell("requires", "").split()),
        dropped=bool(cell("dropped")),
        cpus=cell("cpus") or _who_has_it(cell("intel"), cell("amd")),
        intel=cell("intel"),
        amd=cell("amd"),
        cpuid=_cpuid_bit(row["cpuid"]) if cell("cpuid") else None,
        hwcap=HwcapBit(*map(int, row["hwcap"].split("."))) if cell("hwcap") else None,
        linux_since=tuple(map(int, row["linux"].split("."))) if cell("linux") else None,
        implied_by=cell("implied_by"),
        comes_with=cell("comes_with"),
    )


def _who_has_it(intel: str | None, amd: str | None) -> str:
    if intel and amd:
        return f"Intel {intel}, AMD {amd}"
    if intel:
        return f"Intel {intel} (no AMD CPU)"
    return f"AMD {amd} (no Intel CPU)" if amd else ""


def _cpuid_bit(text: str) -> CpuidBit:
    leaf, subleaf, register, bit = text.split(".")
    return CpuidBit(int(leaf, 16), int(subleaf), register, int(bit))
