"""What a kernel's list of features proves, whether it comes as hwcap bits or as words."""

from dataclasses import replace

from gdbext.cpu.features import catalogue
from gdbext.cpu.model import Cpu, NamedCpu

__all__ = ["Version", "listed_cpu", "with_model"]

Version = tuple[int, ...]


def listed_cpu(arch: str, source: str, shown: frozenset[str], passed_over: frozenset[str], kernel: Version) -> Cpu:
    """A feature that was passed over is absent only if the kernel, `kernel` or later, is new enough to know it."""
    known = catalogue(arch)
    present = frozenset(shown & known.keys())
    kernel = max(kernel, (0,), *(known[name].linux_since or () for name in present))
    absent = frozenset(
        name
        for name in passed_over - present
        if name in known and (since := known[name].linux_since) is not None and since <= kernel
    )
    return Cpu(arch, source, present=present, absent=absent)


def with_model(cpu: Cpu, model: NamedCpu | None) -> Cpu:
    """Names the CPU, and rules out what the model never had. An emulator's ID may belie its features: they win."""
    if model is None or not all(map(model.may_have, cpu.features)):
        return cpu
    never = {name for name in catalogue(cpu.arch) if name not in cpu.present and not model.may_have(name)}
    return replace(cpu, name=model.title, model=model, absent=cpu.absent | never)
