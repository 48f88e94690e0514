"""What a kernel's list of features proves, whether it comes as hwcap bits or as words."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gdbext.cpu.features import catalogue
from gdbext.cpu.model import Cpu, NamedCpu

__all__ = ["KernelVersion", "Listing", "kernel_of", "listed_cpu", "merged_cpu", "with_model"]

KernelVersion = tuple[int, ...]

_UNAME = re.compile(r"\bLinux (?:version|[\w.-]{1,64}) (\d{1,2}\.\d{1,2})\.\d")
_PROCESSOR = re.compile(r"\bprocessor\s{0,40}:\s{0,40}(\d{1,5})\b")


class Listing(NamedTuple):
    """One list of features in a text."""

    shown: frozenset[str]
    passed_over: frozenset[str]
    """Not shown, and not lost where the list was cut short."""


def kernel_of(text: str, release: str | None) -> KernelVersion:
    """The oldest kernel that the text names, unless its `release` is known."""
    stated = [re.match(r"(\d+)\.(\d+)", version) for version in ([release] if release else _UNAME.findall(text))]
    return min(((int(match[1]), int(match[2])) for match in stated if match), default=(0,))


def merged_cpu(arch: str, source: str, text: str, listings: Sequence[Listing], kernel: KernelVersion) -> Cpu:
    """A thread may run on any core of one machine, so it has what all have. Several machines decide less."""
    shown = frozenset().union(*(listing.shown for listing in listings))
    passed_over = frozenset().union(*(listing.passed_over for listing in listings))
    disputed = shown & passed_over
    numbers = _PROCESSOR.findall(text)
    if not disputed or len(set(numbers)) == len(numbers) >= len(listings):
        cpu = listed_cpu(arch, source, shown, passed_over, kernel)
        return replace(cpu, present=cpu.present - disputed, absent=cpu.absent | (cpu.present & disputed))
    remark = "The text lists the features of different CPUs, so only what they agree on is known. Give one with --cpu."
    return replace(listed_cpu(arch, source, shown - disputed, passed_over - disputed, kernel), remarks=(remark,))


def listed_cpu(
    arch: str, source: str, shown: frozenset[str], passed_over: frozenset[str], kernel: KernelVersion
) -> Cpu:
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
