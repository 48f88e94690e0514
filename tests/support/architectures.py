"""The architectures that tests build for, one row each."""

import platform
from dataclasses import dataclass
from pathlib import Path

from tests.support import tools


@dataclass(frozen=True)
class Architecture:
    triplet: str
    qemu: str
    hosts: tuple[str, ...]  # the `uname -m` of machines that run it without an emulator
    flags: tuple[str, ...] = ()

    @property
    def native(self):
        return platform.machine() in self.hosts

    @property
    def sysroot(self):
        """Where the cross compiler's C library is, or None for the host's own architecture."""
        return None if platform.machine() == self.hosts[0] else Path("/usr") / self.triplet

    def tool(self, name):
        """gcc, objdump, strip... for this architecture."""
        return tools.require(f"{self.triplet}-{name}")


ARCHITECTURES = {
    "x86_64": Architecture("x86_64-linux-gnu", "qemu-x86_64", ("x86_64",)),
    "i386": Architecture("i686-linux-gnu", "qemu-i386", ("i686", "x86_64")),
    "aarch64": Architecture("aarch64-linux-gnu", "qemu-aarch64", ("aarch64",)),
    "arm": Architecture("arm-linux-gnueabi", "qemu-arm", ("armv7l",)),
    "riscv64": Architecture("riscv64-linux-gnu", "qemu-riscv64", ("riscv64",)),
}
