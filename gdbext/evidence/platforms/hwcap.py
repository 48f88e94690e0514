"""What the architectures share whose kernel tells a process about its CPU in the auxiliary vector."""

import re
import signal
import struct
from collections.abc import Callable, Iterator, Sequence

from gdbext.cpu.model import Cpu
from gdbext.cpu.process import cpu_of_process
from gdbext.elf.core import CoreFile
from gdbext.evidence.code.modules import Modules
from gdbext.evidence.platforms.base import Platform
from gdbext.evidence.targets.target import Target, read_string

__all__ = ["HwcapPlatform", "numbered", "positions", "refused_at"]

_AT_PLATFORM = 15
_LONGEST_PLATFORM = 32
_SIGINFO = struct.Struct("<i 4x i 4x Q")  # si_signo, si_code, si_addr


class HwcapPlatform(Platform):
    system_calls: tuple[bytes, ...] = ()

    def recorded_cpu(self, target: Target, modules: Modules, core: CoreFile | None) -> Cpu | None:
        where = target.auxv.get(_AT_PLATFORM)
        name = read_string(target, where, _LONGEST_PLATFORM) if where else None
        return cpu_of_process(target.machine.name, target.auxv, name, [data for _, data in modules.runtime_data()])

    def follows_system_call(self, before: bytes) -> bool:
        return before.endswith(self.system_calls)


def positions(stack: bytes, needle: bytes, offset: int, size: int) -> Iterator[int]:
    """The start of each whole structure of `size` bytes that has `needle` at `offset`."""
    at = stack.find(needle, offset)
    while at >= 0 and at - offset + size <= len(stack):
        yield at - offset
        at = stack.find(needle, at + 1)


def refused_at(stack: bytes, start: int, pc: int) -> bool:
    """Whether the 64-bit siginfo at `start` is that of an illegal instruction at `pc`."""
    number, code, address = _SIGINFO.unpack_from(stack, start)
    return bool(number == signal.SIGILL and code > 0 and address == pc)


def numbered(names: Sequence[str], read: Callable[[str, int], bytes]) -> dict[str, bytes]:
    """`read` takes a bank's letters and a register's number, and gives nothing for one that it does not have."""
    parts = {name: re.fullmatch(r"([a-z]+)(\d*)", name) for name in names}
    values = {name: read(match[1], int(match[2] or 0)) for name, match in parts.items() if match}
    return {name: value for name, value in values.items() if value}
