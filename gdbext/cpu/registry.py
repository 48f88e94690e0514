"""The families of architectures whose CPUs gdbext knows. Each has a folder of data and a `backend` module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    from gdbext.cpu.model import Cpu, NamedCpu

__all__ = ["FAMILIES", "Backend", "Family", "family_of"]


class Backend(Protocol):
    def named_cpus(self) -> Mapping[str, NamedCpu]:
        """By the name that `--cpu` takes."""

    def find_named(self, name: str) -> Cpu | None:
        """The CPU that a name or one of its other spellings stands for."""

    def from_text(self, text: str, source: str, kernel: str | None = None) -> Cpu | None:
        """The CPU in lscpu or /proc/cpuinfo output. `kernel` is the release of the Linux that wrote it."""

    def from_py_cpuinfo(self, info: Mapping[str, Any]) -> Cpu | None:
        """The host's CPU, from py-cpuinfo's answer."""


@dataclass(frozen=True, slots=True)
class Family:
    package: str
    architectures: tuple[str, ...]
    """The widest first: its CPUs run the others too."""
    levels: tuple[str, ...] = ()
    """From the lowest. Each has all the features of those before it."""

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.package)

    @property
    def backend(self) -> Backend:
        return cast(Backend, import_module(f"gdbext.cpu.{self.package}.backend"))


FAMILIES = (
    Family("x86", ("x86_64", "i386"), ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")),
    Family("aarch64", ("aarch64",), ("armv8-a", *(f"armv8.{minor}-a" for minor in range(1, 10)))),
    Family("arm", ("arm", "thumb"), ("armv6", "armv7-a", "armv8-a")),
    Family("riscv64", ("riscv64",), ("rv64gc",)),
)


def family_of(arch: str) -> Family | None:
    return next((family for family in FAMILIES if arch in family.architectures), None)
