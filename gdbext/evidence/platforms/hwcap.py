"""What the architectures share whose kernel tells a process about its CPU in the auxiliary vector."""

import re
from collections.abc import Callable, Iterator, Sequence

from gdbext.cpu.model import Cpu
from gdbext.cpu.process import cpu_of_process
from gdbext.evidence.platforms.base import CpuEvidence, Platform

__all__ = ["HwcapPlatform", "numbered", "positions"]


class HwcapPlatform(Platform):
    system_calls: tuple[bytes, ...] = ()

    def recorded_cpu(self, evidence: CpuEvidence) -> Cpu | None:
        return cpu_of_process(evidence.arch, evidence.auxv, evidence.platform_name, evidence.runtime_data)

    def follows_system_call(self, before: bytes) -> bool:
        return before.endswith(self.system_calls)


def positions(stack: bytes, needle: bytes, offset: int, size: int) -> Iterator[int]:
    """The start of each whole structure of `size` bytes that has `needle` at `offset`."""
    at = stack.find(needle, offset)
    while at >= 0 and at - offset + size <= len(stack):
        yield at - offset
        at = stack.find(needle, at + 1)


def numbered(names: Sequence[str], read: Callable[[str, int], bytes]) -> dict[str, bytes]:
    """`read` takes a bank's letters and a register's number, and gives nothing for one that it does not have."""
    parts = {name: re.fullmatch(r"([a-z]+)(\d*)", name) for name in names}
    values = {name: read(match[1], int(match[2] or 0)) for name, match in parts.items() if match}
    return {name: value for name, value in values.items() if value}
