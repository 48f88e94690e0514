"""The auxiliary vector from the main thread's stack, for cores without a usable NT_AUXV note.

Valgrind writes no such note, and qemu's is garbled when the dynamic loader was run as a program.
"""

import struct

from gdbext.elf.core import CoreFile

__all__ = ["auxv_on_stack"]

_AT_PHDR, _AT_PAGESZ, _AT_ENTRY = 3, 6, 9
_LAST_KEY = 63
_PAGE_SIZES = (4096, 16384, 65536)
_TOP_BYTES = 1 << 21
_SEGMENTS_TRIED = 4


def auxv_on_stack(core: CoreFile) -> dict[int, int]:
    pair = struct.Struct(core.header.order + 2 * core.header.word)
    sp = core.threads[0].registers.get(core.header.machine.sp, 0)
    writable = [segment for segment in core.loads if segment.writable]
    own = [s for s in writable if s.address <= sp < s.address + s.file_size]
    for segment in own + writable[: -_SEGMENTS_TRIED - 1 : -1]:
        size = min(segment.file_size, _TOP_BYTES)
        data = core.read(segment.address + segment.file_size - size, size)
        at = max(data.rfind(pair.pack(_AT_PAGESZ, page)) for page in _PAGE_SIZES)
        if at < 0:
            continue
        found: dict[int, int] = {}
        for positions in (range(at, len(data) - pair.size + 1, pair.size), range(at, -1, -pair.size)):
            for key, value in (pair.unpack_from(data, position) for position in positions):
                if not 0 < key <= _LAST_KEY:
                    break
                found[key] = value
        if _AT_PHDR in found and _AT_ENTRY in found:
            return found
    return {}
