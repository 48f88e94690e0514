"""64-bit RISC-V behind the `Backend` interface."""

from collections.abc import Mapping
from typing import Any

from gdbext.cpu.designs import designs, named_cpu
from gdbext.cpu.model import Cpu, NamedCpu
from gdbext.cpu.riscv64.text import from_text
from gdbext.cpu.riscv64.vectors import with_draft

__all__ = ["find_named", "from_py_cpuinfo", "from_text", "named_cpus"]


def named_cpus() -> Mapping[str, NamedCpu]:
    return designs("riscv64")


def from_py_cpuinfo(info: Mapping[str, Any]) -> Cpu | None:
    """py-cpuinfo has no source of these features but /proc/cpuinfo."""
    return None


def find_named(name: str) -> Cpu | None:
    cpu = named_cpu("riscv64", name)
    return with_draft(cpu) if cpu and cpu.has("xtheadvector") else cpu
