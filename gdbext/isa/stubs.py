"""The stubs of a linkage table."""

from collections.abc import Callable
from itertools import islice

from gdbext.isa import architecture
from gdbext.isa.instruction import Flow

__all__ = ["STUB_BYTES", "slot_of_stub"]

STUB_BYTES = 24
_STUB_INSTRUCTIONS = 6
_JUMP_BY_EBX = b"\xff\xa3"


def slot_of_stub(arch: str, data: bytes, address: int, offset_table: Callable[[], int | None]) -> int | None:
    """The slot that it jumps through. i386's position-independent stubs count from the global offset table."""
    instructions = islice(architecture(arch).sweep(data, address), _STUB_INSTRUCTIONS)
    jump = next((found for found in instructions if found.flow is not Flow.NEXT), None)
    if jump is None or jump.flow is not Flow.JUMP:
        return None
    if arch == "i386" and jump.data.startswith(_JUMP_BY_EBX) and (table := offset_table()) is not None:
        return table + int.from_bytes(jump.data[len(_JUMP_BY_EBX) :], "little", signed=True)
    return jump.slot
