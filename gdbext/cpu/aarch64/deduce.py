"""What the architecture's own rules add to a kernel's list."""

from dataclasses import replace

from gdbext.cpu.features import catalogue
from gdbext.cpu.model import Cpu

__all__ = ["deduced"]

# What a CPU without LSE atomics, so an Armv8.0 one, can have.
_IN_ARMV8_0 = frozenset(
    {"fp", "asimd", "evtstrm", "aes", "pmull", "sha1", "sha2", "crc32", "cpuid", "asimdrdm", "ssbs", "sb", "dgh"}
)


def deduced(cpu: Cpu) -> Cpu:
    absent, remarks = cpu.absent, cpu.remarks
    if "atomics" in absent:
        absent |= catalogue(cpu.arch).keys() - _IN_ARMV8_0 - cpu.present
    if "sve2" in cpu.present and "sve" in absent:
        remarks += ("The kernel lists sve2 without sve, as some guests on Apple silicon do. SVE2 code does not run.",)
    return replace(cpu, absent=absent, remarks=remarks)
