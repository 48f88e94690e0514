"""The copy of MIDR_EL1 that glibc makes at start-up, found without symbols."""

import re
from collections.abc import Iterable

from gdbext.cpu.aarch64.deduce import APPLE_GUEST_ID
from gdbext.cpu.designs import design_with_id

__all__ = ["recorded_id"]

# struct cpu_features in glibc's sysdeps/aarch64/cpu-features.h: MIDR in 64 bits, whose architecture field is 15, then
# the block size of `dc zva` (64 or 256 on real CPUs) in 32, then whether there is BTI.
_RECORD = re.compile(rb"[\x0f\x1f\x2f\x3f\x4f].\0{4}(?:\x40\0|\0\x01)\0\0[\0\1]", re.DOTALL)
_BEFORE_MATCH = 2  # the revision and the part number


def recorded_id(data: Iterable[bytes]) -> tuple[int, int] | None:
    """The implementer and part number, if the data has those of one known CPU. Each block starts aligned."""
    found = set()
    for block in data:
        for match in _RECORD.finditer(block):
            start = match.start() - _BEFORE_MATCH
            if start % 8 == 0:
                midr = int.from_bytes(block[start : start + 4], "little")
                found.add((midr >> 24, midr >> 4 & 0xFFF))
    known = [each for each in found if each == APPLE_GUEST_ID or design_with_id("aarch64", *each)]
    return known[0] if len(known) == 1 else None
