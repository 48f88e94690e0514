"""Gives what an older release saved the keys that it did not write, where a field's default would not do."""

from itertools import takewhile

from gdbext.cpu.features import catalogue, feature, levels
from gdbext.cpu.registry import FAMILIES
from gdbext.render.schema import Object

__all__ = ["upgraded"]


def upgraded(saved: Object) -> Object:
    saved = {"arch": None if "verdict" in saved else "", **saved}
    if (cpu := saved.get("cpu")) and "absent" not in cpu:
        arch = cpu.get("arch") or _architecture(saved["arch"], cpu["features"])
        disabled = _switched_off(arch, cpu["features"], cpu["level"], saved.get("disabled") or [])
        saved["cpu"] = {**cpu, "arch": arch, "absent": [], "disabled": disabled}
    if build := saved.get("build"):
        saved["build"] = {"source": "saved", **build}
    return saved


def _architecture(of_report: str | None, features: list[str]) -> str:
    """The report's, unless that is unknown or the GPU's."""
    known = [of_report or "", *(family.architectures[0] for family in FAMILIES)]
    return max(known, key=lambda arch: len(catalogue(arch).keys() & features))


def _switched_off(arch: str, features: list[str], level: str | None, needed: list[str]) -> list[str]:
    """The kernel switches off a whole register state, and `features` lists what needs that state all the same.

    Two things show such a state: the instruction `needed` it, or the CPU has all of a level that it did not reach.
    """
    higher = levels(arch)[levels(arch).index(level) + 1 :] if level in levels(arch) else ()
    by_level = ([row.name for row in catalogue(arch).values() if row.level == name] for name in higher)
    unreached = [name for names in takewhile(set(features).issuperset, by_level) for name in names]
    states = {feature(arch, name).state for name in (*needed, *unreached)} - {None}
    return [name for name in features if name in needed or feature(arch, name).state in states]
