"""x86 behind the `Backend` interface."""

from collections.abc import Mapping
from typing import Any

from gdbext.cpu.features import catalogue
from gdbext.cpu.model import Cpu
from gdbext.cpu.x86.cpuid import baseline
from gdbext.cpu.x86.identify import VENDORS, identified
from gdbext.cpu.x86.named import CpuidSignature, find_named, named_cpus

__all__ = ["find_named", "from_py_cpuinfo", "from_text", "named_cpus"]

_ARCHITECTURES = {"X86_64": "x86_64", "X86_32": "i386"}
_SPELLINGS = {"sse3": "pni", "sha": "sha_ni", "rdrnd": "rdrand", "lzcnt": "abm"}


def from_text(text: str, source: str, kernel: str | None = None) -> Cpu | None:
    from gdbext.cpu.x86 import text as reader  # its patterns are slow to compile, and a core does not need them

    return reader.from_text(text, source, kernel)


def from_py_cpuinfo(info: Mapping[str, Any]) -> Cpu | None:
    """py-cpuinfo knows the features of the levels; of newer ones its silence proves nothing."""
    arch = _ARCHITECTURES.get(info.get("arch", ""))
    if arch is None or not info.get("flags"):
        return None
    rows = {name.replace("_", ""): row for name, row in catalogue(arch).items()}
    flags = {_SPELLINGS.get(flag, flag).replace("_", "").replace(".", "") for flag in info["flags"]}
    present = baseline(arch) | {rows[flag].name for flag in flags & rows.keys()}
    cpu = Cpu(
        arch,
        "host",
        virtual="hypervisor" in flags,
        present=present,
        absent=frozenset(row.name for row in rows.values() if row.level and row.cpuid) - present,
        brand=info.get("brand_raw"),
    )
    if "family" not in info:
        return identified(cpu, None)
    vendor = VENDORS.get(info.get("vendor_id_raw", ""))
    # py-cpuinfo leaves out a field that is zero.
    return identified(cpu, CpuidSignature(vendor, info["family"], info.get("model", 0), info.get("stepping", 0)))
