"""The families of architectures whose CPUs gdbext knows. Each has a folder of data and a `backend` module."""

from typing import NamedTuple

__all__ = ["FAMILIES", "Family", "family_of"]


class Family(NamedTuple):
    package: str
    architectures: tuple[str, ...]
    """The widest first: its CPUs run the others too."""
    levels: tuple[str, ...] = ()
    """From the lowest. Each has all the features of those before it."""


FAMILIES = (
    Family("x86", ("x86_64", "i386"), ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")),
    Family("aarch64", ("aarch64",), ("armv8-a", *(f"armv8.{minor}-a" for minor in range(1, 10)))),
    Family("arm", ("arm", "thumb"), ("armv6", "armv7-a", "armv8-a")),
    Family("riscv64", ("riscv64",), ("rv64gc",)),
)


def family_of(arch: str) -> Family | None:
    return next((family for family in FAMILIES if arch in family.architectures), None)
