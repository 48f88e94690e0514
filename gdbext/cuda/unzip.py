"""Reads at any place of a gzip file, in bounded memory and without unpacking it to disk."""

import zlib
from bisect import bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

from gdbext.elf.headers import Reader

__all__ = ["GZIP_MAGIC", "Unzipped"]

GZIP_MAGIC = b"\x1f\x8b"

_GZIP_FRAMING = zlib.MAX_WBITS | 16
_BLOCK_BYTES = 1 << 18
_INPUT_BYTES = 1 << 14
_CACHED_BLOCKS = 32
_MAX_MARKS = 256


class _Mark(NamedTuple):
    """All that it takes to go on from the start of a block."""

    block: int
    packed_offset: int
    inflater: Any


class Unzipped:
    """A stream that is cut short or damaged ends there."""

    def __init__(self, packed: Reader) -> None:
        self._packed = packed
        self._marks = [_Mark(0, 0, zlib.decompressobj(_GZIP_FRAMING))]
        self._blocks_between_marks = 1
        self._latest = self._marks[0]
        self._block = lru_cache(_CACHED_BLOCKS)(self._unpack)

    def read(self, offset: int, size: int) -> bytes:
        parts = []
        while size > 0:
            block, within = divmod(offset, _BLOCK_BYTES)
            if not (part := self._block(block)[within : within + size]):
                break
            parts.append(part)
            offset, size = offset + len(part), size - len(part)
        return b"".join(parts)

    def _unpack(self, block: int) -> bytes:
        mark = self._marks[bisect_right(self._marks, block, key=lambda mark: mark.block) - 1]
        if mark.block < self._latest.block <= block:
            mark = self._latest
        while True:
            data, following = self._advance(mark)
            if len(data) == _BLOCK_BYTES:
                self._remember(following)
            if mark.block == block:
                return data
            if len(data) < _BLOCK_BYTES:
                return b""
            mark = following

    def _advance(self, mark: _Mark) -> tuple[bytes, _Mark]:
        offset, inflater, data = mark.packed_offset, mark.inflater.copy(), b""
        while len(data) < _BLOCK_BYTES:
            if inflater.eof:  # a gzip file may be several, end to end
                inflater = zlib.decompressobj(_GZIP_FRAMING)
            packed = self._packed(offset, _INPUT_BYTES)
            try:
                more = inflater.decompress(packed, _BLOCK_BYTES - len(data))
            except zlib.error:
                break
            if not packed and not more:
                break
            data += more
            offset += len(packed) - len(inflater.unused_data if inflater.eof else inflater.unconsumed_tail)
        return data, _Mark(mark.block + 1, offset, inflater)

    def _remember(self, mark: _Mark) -> None:
        self._latest = mark
        if mark.block >= self._marks[-1].block + self._blocks_between_marks:
            self._marks.append(mark)
        if len(self._marks) > _MAX_MARKS:
            self._marks = self._marks[::2]
            self._blocks_between_marks *= 2
