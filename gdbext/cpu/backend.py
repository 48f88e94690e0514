"""What the `backend` module of each family of architectures provides."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol, cast

from gdbext.cpu.model import Cpu, NamedCpu
from gdbext.cpu.registry import Family

__all__ = ["Backend", "backend_of"]


class Backend(Protocol):
    def named_cpus(self) -> Mapping[str, NamedCpu]:
        """By the name that `--cpu` takes."""

    def find_named(self, name: str) -> Cpu | None:
        """The CPU that a name or one of its other spellings stands for."""

    def from_text(self, text: str, source: str, kernel: str | None = None) -> Cpu | None:
        """The CPU in lscpu or /proc/cpuinfo output. `kernel` is the release of the Linux that wrote it."""

    def from_py_cpuinfo(self, info: Mapping[str, Any]) -> Cpu | None:
        """The host's CPU, from py-cpuinfo's answer."""


def backend_of(family: Family) -> Backend:
    return cast(Backend, import_module(f"gdbext.cpu.{family.package}.backend"))
