"""What Linux records about a process differently on each architecture. One module an architecture."""

from functools import cache
from importlib import import_module

from gdbext.evidence.platforms.base import Platform

__all__ = ["platform"]

# Each module has `load(name) -> Platform`.
_MODULES = {
    "x86_64": "gdbext.evidence.platforms.x86",
    "i386": "gdbext.evidence.platforms.x86",
    "aarch64": "gdbext.evidence.platforms.aarch64",
    "arm": "gdbext.evidence.platforms.arm",
    "riscv64": "gdbext.evidence.platforms.riscv64",
}


@cache
def platform(name: str) -> Platform:
    loaded: Platform = import_module(_MODULES[name]).load(name) if name in _MODULES else Platform()
    return loaded
