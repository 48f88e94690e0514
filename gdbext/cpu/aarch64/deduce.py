"""What the architecture's own rules add to a kernel's list."""

from dataclasses import replace

from gdbext.cpu.designs import design_with_id
from gdbext.cpu.features import catalogue
from gdbext.cpu.listing import with_model
from gdbext.cpu.model import Cpu

__all__ = ["APPLE_GUEST", "APPLE_GUEST_ID", "deduced", "may_have_unlisted"]

APPLE_GUEST = "Apple silicon"
APPLE_GUEST_ID = (0x61, 0)  # macOS hides the part number from its guests

# What a CPU without LSE atomics, so an Armv8.0 one, can have.
_IN_ARMV8_0 = frozenset(
    {"fp", "asimd", "evtstrm", "aes", "pmull", "sha1", "sha2", "crc32", "cpuid", "asimdrdm", "ssbs", "sb", "dgh"}
)


def deduced(cpu: Cpu, ids: set[tuple[int, int]]) -> Cpu:
    """`ids` holds the implementer and part number of each kind of core."""
    models = {design_with_id(cpu.arch, *each) for each in ids}
    if ids == {APPLE_GUEST_ID}:
        cpu = replace(cpu, name=APPLE_GUEST, virtual=True)
    elif len(models) == 1:
        cpu = with_model(cpu, models.pop())
    elif models and None not in models:
        cpu = replace(cpu, name=" and ".join(sorted(model.title for model in models if model)))
    absent, remarks = cpu.absent, cpu.remarks
    if "atomics" in absent:
        absent |= catalogue(cpu.arch).keys() - _IN_ARMV8_0 - cpu.present
    if "sve2" in cpu.present and "sve" in absent:
        remarks += ("The kernel lists sve2 without sve, as some guests on Apple silicon do. SVE2 code does not run.",)
    return replace(cpu, absent=absent, remarks=remarks)


def may_have_unlisted(cpu: Cpu, name: str) -> bool:
    """Whether the silicon may have a feature that the kernel does not list. No CPU of Apple's has SVE."""
    if cpu.model:
        return cpu.model.may_have(name)
    return cpu.has("atomics") is not False and not (cpu.name == APPLE_GUEST and name == "sve")
