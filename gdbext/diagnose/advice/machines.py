"""Changing the machine: the CPU that a hypervisor or an emulator shows, or the real one."""

from collections.abc import Iterator

from gdbext.cpu.features import Feature, feature, levels
from gdbext.diagnose.advice.data import builds_on, expanded, rows
from gdbext.diagnose.case import Case
from gdbext.usage.spread import Built
from gdbext.words import listed

__all__ = ["HOST_TYPE", "other_cpus", "under_qemu", "virtual_cpu"]

HOST_TYPE = (
    "set the virtual machine's CPU type to host (libvirt: host-passthrough). "
    "It can then no longer migrate safely between different CPUs."
)


def under_qemu(case: Case) -> bool:
    """Whether the CPU being judged is qemu-user's."""
    cpu = case.crash.cpu
    return case.crash.emulator == "qemu" and not (cpu and cpu.source == "option")


def virtual_cpu(case: Case, names: frozenset[str]) -> Iterator[str]:
    cpu, titles = case.crash.cpu, listed(case.titles(names))
    if under_qemu(case):
        if case.arch == "riscv64":
            options = "".join(f",{name}=true" for name in sorted(names))
            yield f"Start qemu with `-cpu rv64{options}`. If it refuses a name, that takes a newer qemu."
        elif names <= expanded(case.arch, _fact(case, "qemu_runs")):
            yield f"Start qemu with `-cpu max`, which has {titles}."
    elif cpu is None or any(f.dropped for f in case.features(names)):
        return
    elif cpu.generic_virtual:
        yield f"This generic virtual CPU hides what the real one has. If that has {titles}, {HOST_TYPE}"
    elif cpu.model and cpu.virtual and names <= cpu.model.features:
        yield f"{cpu.model.title} has {titles}, so the hypervisor hides it: {HOST_TYPE}"
    elif cpu.model and cpu.virtual and names <= cpu.model.features | cpu.model.usual:
        yield f"{cpu.model.title} has {titles} except in budget parts, so the hypervisor may hide it: {HOST_TYPE}"


def other_cpus(case: Case, names: frozenset[str]) -> Iterator[str]:
    if under_qemu(case):
        lacking = [name for name in names if builds_on(case.arch, name, _fact(case, "qemu_lacks").split())]
        if lacking:
            yield f"Do not try another -cpu: qemu cannot emulate {listed(case.titles(lacking), 'or')} at all."
    features = case.features(names | _tied_to_this_cpu(case))
    if gone := {f.family: f.cpus for f in features if f.dropped}:
        for title, cpus in gone.items():
            yield f"Current CPUs no longer have {title}. Those that did: {cpus}."
        return
    holders: dict[str, str] = {}
    for title, row in _deciding(case, features):
        holders.setdefault(row.cpus, title)
    if len(holders) == 1 and "" not in holders:
        [(cpus, title)] = holders.items()
        kind = f"an {title} CPU" if title in levels(case.arch) else f"a CPU that has {listed(case.titles(names))}"
        yield f"Or run it on {kind}: {cpus}."
    elif any(holders):
        each = "; ".join(f"{title}: {cpus}" if cpus else title for cpus, title in holders.items())
        yield f"Or run it on a CPU that has all of these. {each}."


def _tied_to_this_cpu(case: Case) -> frozenset[str]:
    """What the function uses and this CPU has, but the next one may not."""
    cpu = case.crash.cpu
    used = case.features(case.usage.extensions if case.usage else ())
    return frozenset(f.name for f in used if cpu and cpu.has(f.name) and (f.dropped or (f.amd and not f.intel)))


def _deciding(case: Case, features: list[Feature]) -> Iterator[tuple[str, Feature]]:
    """The features that narrow the choice of CPU, each with its name. One level stands for all of its own."""
    arch, ladder = case.arch, levels(case.arch)
    tops = [f for f in features if not any(f is not g and builds_on(arch, g.name, [f.name]) for g in features)]
    levelled = [f for f in tops if f.level in ladder]
    newest = _fact(case, "newest").split()
    # A file built wholly for a newer CPU uses the rest of the level elsewhere.
    whole = case.spread is not None and case.spread.built is Built.WHOLE
    if newest and levelled and (whole or len(levelled) > 1):
        rank = max(ladder.index(f.level or "") for f in levelled)
        yield ladder[rank], feature(arch, newest[rank])
        tops = [f for f in tops if f not in levelled]
    yield from ((f.title, f) for f in tops)


def _fact(case: Case, column: str) -> str:
    return next((row[column] for row in rows("machines", case.arch)), "")
