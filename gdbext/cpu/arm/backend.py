"""32-bit Arm behind the `Backend` interface."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gdbext.cpu.arm.deduce import deduced
from gdbext.cpu.arm.text import core_ids, listings
from gdbext.cpu.designs import design_with_id, designs, named_cpu
from gdbext.cpu.listing import kernel_of, merged_cpu, with_model
from gdbext.cpu.model import Cpu, NamedCpu

__all__ = ["find_named", "from_py_cpuinfo", "from_text", "named_cpus"]

# Not the line "CPU architecture", which says 7 on an ARM1176.
_PLATFORM = re.compile(r"\(v(\d)[lb]\)|Architecture:\s{1,80}armv(\d)")


def named_cpus() -> Mapping[str, NamedCpu]:
    return designs("arm")


def from_py_cpuinfo(info: Mapping[str, Any]) -> Cpu | None:
    """py-cpuinfo has no source of these features but /proc/cpuinfo."""
    return None


def find_named(name: str) -> Cpu | None:
    return named_cpu("arm", name)


def from_text(text: str, source: str, kernel: str | None = None) -> Cpu | None:
    found = listings("arm", text)
    if not found:
        return None
    cpu = merged_cpu("arm", source, text, found, kernel_of(text, kernel))
    versions = {int(a or b) for a, b in _PLATFORM.findall(text)}
    ids = core_ids(text) if not cpu.remarks else set()
    cpu = deduced(cpu, versions.pop() if len(versions) == 1 else None)
    if len(ids) != 1:
        return cpu
    [core] = ids
    if wide := design_with_id("aarch64", *core):
        return replace(cpu, name=wide.title, present=cpu.present | {"armv8"}, absent=cpu.absent - {"armv8"})
    return with_model(cpu, design_with_id("arm", *core))
