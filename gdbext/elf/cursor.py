"""Reads fields of varying length one after another. Running out of data is a `ValueError`."""

from typing import Literal

from gdbext.elf.mapped import Data

__all__ = ["Cursor"]

_MAX_LEB_BITS = 70
_MAX_STRING_BYTES = 1 << 16


class Cursor:
    def __init__(self, data: Data | memoryview, at: int, order: str) -> None:
        self.data = data
        self.at = at
        self._order: Literal["little", "big"] = "little" if order == "<" else "big"

    def take(self, size: int) -> bytes:
        if not 0 <= self.at <= self.at + size <= len(self.data):
            raise ValueError("cut short")
        self.at += size
        return bytes(self.data[self.at - size : self.at])

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), self._order)

    def leb(self) -> int:
        """Unsigned LEB128."""
        value = shift = 0
        while 0 <= self.at < len(self.data) and shift < _MAX_LEB_BITS:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7
        raise ValueError("cut short, or too long a number")

    def signed_leb(self) -> int:
        start, value = self.at, self.leb()
        bits = 7 * (self.at - start)
        return value - (1 << bits) if value >> bits - 1 else value

    def string(self) -> str:
        for limit in (256, _MAX_STRING_BYTES):
            if (size := bytes(self.data[self.at : self.at + limit]).find(b"\0")) >= 0:
                return self.take(size + 1)[:-1].decode(errors="surrogateescape")
        raise ValueError("too long a string")
