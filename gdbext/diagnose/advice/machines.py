"""Changing the machine: the CPU that a hypervisor, an emulator or the firmware shows, or the real one."""

from collections.abc import Iterator

from gdbext.cpu.features import Feature, feature, levels
from gdbext.diagnose.advice.data import builds_on, expanded, rows
from gdbext.diagnose.advice.situation import Situation
from gdbext.usage.spread import Built

__all__ = ["HOST_TYPE", "hidden_features", "other_cpus", "under_qemu"]

HOST_TYPE = (
    "set the virtual machine's CPU type to host (libvirt: host-passthrough). "
    "It can then no longer migrate safely between different CPUs."
)


def under_qemu(situation: Situation) -> bool:
    """Whether the CPU being judged is qemu-user's."""
    cpu = situation.cpu
    return situation.system.emulator == "qemu" and not (cpu and cpu.source == "option")


def hidden_features(situation: Situation) -> Iterator[str]:
    cpu, names, titles = situation.cpu, situation.extensions, situation.titles
    if cpu is None or under_qemu(situation) or any(f.dropped for f in situation.features):
        return
    if cpu.generic_virtual:
        yield f"This generic virtual CPU hides what the real one has. If that has {titles}, {HOST_TYPE}"
    elif cpu.model and cpu.virtual and names <= cpu.model.features:
        yield f"{cpu.model.title} has {titles}, so the hypervisor hides it: {HOST_TYPE}"
    elif cpu.model and cpu.virtual and names <= cpu.model.features | cpu.model.usual:
        yield f"{cpu.model.title} has {titles} except in budget parts, so the hypervisor may hide it: {HOST_TYPE}"
    elif cpu.model and names <= cpu.model.features:
        machine = "in the firmware's settings" if cpu.virtual is False else "in the firmware's or hypervisor's settings"
        yield f"{cpu.model.title} has {titles}, so something has switched it off: look for it {machine}."


def other_cpus(situation: Situation) -> Iterator[str]:
    """The last resort, also under qemu: whoever names an old CPU there mostly wants the code to run on it."""
    if step := " ".join(filter(None, [_real_cpus(situation), _emulated_cpus(situation)])):
        yield step


def _real_cpus(situation: Situation) -> str | None:
    if gone := {f.family: f.cpus for f in situation.features if f.dropped}:
        return " ".join(f"Current CPUs no longer have {title}. Those that did: {cpus}." for title, cpus in gone.items())
    holders: dict[str, str] = {}
    for title, row in _deciding(situation):
        holders.setdefault(row.cpus, title)
    if len(holders) == 1 and "" not in holders:
        [(cpus, title)] = holders.items()
        kind = f"an {title} CPU" if title in levels(situation.arch) else f"a CPU that has {situation.titles}"
        return f"Or run it on {kind}: {cpus}."
    each = "; ".join(f"{title}: {cpus}" if cpus else title for cpus, title in holders.items())
    return f"Or run it on a CPU that has all of these. {each}." if any(holders) else None


def _emulated_cpus(situation: Situation) -> str | None:
    if not under_qemu(situation):
        return None
    arch, names = situation.arch, situation.extensions
    if arch == "riscv64":
        options = "".join(f",{name}=true" for name in sorted(names))
        return f"For qemu, try `-cpu rv64{options}`; if it refuses a name, that takes a newer qemu."
    if lacking := [name for name in names if builds_on(arch, name, _fact(arch, "qemu_lacks").split())]:
        return f"qemu cannot emulate {situation.about(lacking).titles}."
    return "For qemu, that is `-cpu max`." if names <= expanded(arch, _fact(arch, "qemu_runs")) else None


def _deciding(situation: Situation) -> Iterator[tuple[str, Feature]]:
    """The features that narrow the choice of CPU, each with its name. One level stands for all of its own."""
    arch, ladder, features = situation.arch, levels(situation.arch), situation.features
    tops = [f for f in features if not any(f is not g and builds_on(arch, g.name, [f.name]) for g in features)]
    levelled = [f for f in tops if f.level in ladder]
    newest = _fact(arch, "newest").split()
    # A file built wholly for a newer CPU uses the rest of the level elsewhere.
    if newest and levelled and (situation.built is Built.WHOLE or len(levelled) > 1):
        rank = max(ladder.index(f.level or "") for f in levelled)
        yield ladder[rank], feature(arch, newest[rank])
        tops = [f for f in tops if f not in levelled]
    yield from ((f.title, f) for f in tops)


def _fact(arch: str, column: str) -> str:
    return next((row[column] for row in rows("machines", arch)), "")
