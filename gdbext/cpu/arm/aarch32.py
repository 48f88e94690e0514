"""A 64-bit Arm CPU as 32-bit code sees it."""

from dataclasses import replace

from gdbext.cpu.features import catalogue
from gdbext.cpu.model import Cpu

__all__ = ["in_aarch32"]

_IN_EVERY_ONE = frozenset(
    {"armv6", "armv7", "armv8", "half", "thumb", "fastmult", "edsp", "tls", "idiva", "idivt"}
    | {"vfp", "vfpv3", "vfpv4", "vfpd32", "neon"}
)
_IN_NONE = frozenset({"26bit", "fpa", "iwmmxt", "crunch", "thumbee"})
_NAMES_IN_AARCH64 = {"asimdbf16": "bf16"}


def in_aarch32(cpu: Cpu) -> Cpu | None:
    """None for a design that runs no 32-bit code."""
    if cpu.model and not cpu.model.may_have("aarch32"):
        return None
    answers = {name: cpu.has(_NAMES_IN_AARCH64.get(name, name)) for name in catalogue("arm")}
    return replace(
        cpu,
        arch="arm",
        present=_IN_EVERY_ONE | {name for name, answer in answers.items() if answer},
        absent=_IN_NONE | {name for name, answer in answers.items() if answer is False},
        model=None,
    )
