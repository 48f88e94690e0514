"""Function bounds from `.eh_frame`, which stripping leaves alone. Layouts are the Linux Standard Base's, chapter 10."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from gdbext.elf.file import ElfFile, file_offset
from gdbext.elf.headers import PT_GNU_EH_FRAME, Header, Reader, Segment

__all__ = ["UnwindTable", "all_bounds", "bounds_in", "file_unwind_table", "unwind_table"]

Bounds = tuple[int, int]
UnwindTable = Sequence[Bounds]
"""Start and end of each function, by rising start. An entry that cannot be read is empty."""

# DW_EH_PE_*: the low half of an encoding is the value's format, the high half what it is relative to.
_FORMATS = {0x02: "H", 0x03: "I", 0x04: "Q", 0x0A: "h", 0x0B: "i", 0x0C: "q"}
_ABSOLUTE, _PC_RELATIVE, _DATA_RELATIVE_SDATA4 = 0x00, 0x10, 0x3B
_HDR_VERSION = 1
_ENTRY_PREFIX_BYTES = 64
_START_FIELD = 8  # in an FDE, after its length and the pointer to its CIE


class _Cursor:
    def __init__(self, read: Reader, header: Header, address: int) -> None:
        self._data = read(address, _ENTRY_PREFIX_BYTES)
        self._header = header
        self._start = self.address = address

    def take(self, code: str) -> int:
        (value,) = struct.unpack_from(self._header.order + code, self._data, self.address - self._start)
        self.address += struct.calcsize("=" + code)
        return int(value)

    def skip_leb128(self) -> None:
        while self.take("B") & 0x80:
            pass

    def pointer(self, encoding: int) -> int:
        base = self.address if encoding & 0x70 == _PC_RELATIVE else 0
        code = self._header.word if encoding & 0xF == _ABSOLUTE else _FORMATS.get(encoding & 0xF)
        if code is None:
            raise struct.error("unsupported pointer encoding")
        return (base + self.take(code)) % (1 << 8 * self._header.word_size)


class _Entries:
    def __init__(self, read: Reader, header: Header) -> None:
        self._read = read
        self._header = header
        self._encodings: dict[int, int] = {}

    def bounds(self, fde: int) -> Bounds | None:
        """None for a CIE, and for an entry that cannot be read."""
        cursor = _Cursor(self._read, self._header, fde)
        try:
            cursor.take("I")
            cie = cursor.address
            distance = cursor.take("I")
            if not distance:
                return None
            encoding = self._encoding(cie - distance)
            start = cursor.pointer(encoding)
            return start, start + cursor.pointer(encoding & 0xF)
        except struct.error:
            return None

    def _encoding(self, cie: int) -> int:
        if cie not in self._encodings:
            self._encodings[cie] = self._parse_encoding(_Cursor(self._read, self._header, cie))
        return self._encodings[cie]

    @staticmethod
    def _parse_encoding(cursor: _Cursor) -> int:
        cursor.take("Q")  # length and id
        version = cursor.take("B")
        augmentation = "".join(map(chr, iter(lambda: cursor.take("B"), 0)))
        if not augmentation.startswith("z"):
            return _ABSOLUTE
        cursor.skip_leb128()  # code alignment
        cursor.skip_leb128()  # data alignment
        if version == 1:  # return address register
            cursor.take("B")
        else:
            cursor.skip_leb128()
        cursor.skip_leb128()  # length of the augmentation data
        for letter in augmentation[1:]:
            if letter == "R":
                return cursor.take("B")
            if letter == "P":
                cursor.pointer(cursor.take("B"))
            elif letter == "L":
                cursor.take("B")
        return _ABSOLUTE


class _SearchTable(Sequence[Bounds]):
    """The sorted table in `.eh_frame_hdr`, read a row at a time."""

    def __init__(self, read: Reader, header: Header, segment: Segment) -> None:
        self._read = read
        self._entries = _Entries(read, header)
        self._row = struct.Struct(header.order + "ii")
        # Nearly every entry holds its start as a 32-bit distance, and then its size. Any other takes the long way.
        self._usual = struct.Struct(f"{header.order}{_START_FIELD}xiI")
        self._base = segment.address
        cursor = _Cursor(read, header, segment.address)
        version, frame_encoding, count_encoding, row_encoding = (cursor.take("B") for _ in range(4))
        if version != _HDR_VERSION or row_encoding != _DATA_RELATIVE_SDATA4:
            raise struct.error("no search table")
        cursor.pointer(frame_encoding)
        self._count = min(cursor.pointer(count_encoding), segment.file_size // self._row.size)
        self._rows = cursor.address

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Bounds: ...
    @overload
    def __getitem__(self, index: slice) -> list[Bounds]: ...
    def __getitem__(self, index: int | slice) -> Bounds | list[Bounds]:
        if isinstance(index, slice):
            return [self[i] for i in range(self._count)[index]]
        row = self._read(self._rows + range(self._count)[index] * self._row.size, self._row.size)
        if len(row) < self._row.size:
            return 0, 0
        start, fde = (self._base + distance for distance in self._row.unpack(row))
        if len(prefix := self._read(fde, self._usual.size)) == self._usual.size:
            distance, size = self._usual.unpack(prefix)
            if distance and fde + _START_FIELD + distance == start:
                return start, start + size
        return self._entries.bounds(fde) or (start, start)

    def whole(self, elf: ElfFile) -> Iterator[Bounds]:
        """Every entry, read straight from the file."""
        rows = self._read(self._rows, self._count * self._row.size)
        base, unpack = self._base, self._usual.unpack_from
        shift = None
        for start, fde in self._row.iter_unpack(rows[: len(rows) - len(rows) % self._row.size]):
            shift = (file_offset(elf.segments, base + fde) or 0) - fde if shift is None else shift
            distance, size = unpack(elf.data, shift + fde) if 0 <= shift + fde <= len(elf.data) - 16 else (0, 0)
            if distance and fde + _START_FIELD + distance == start:
                yield base + start, base + start + size
            elif bounds := self._entries.bounds(base + fde):
                yield bounds


def unwind_table(read: Reader, header: Header, segments: list[Segment]) -> UnwindTable:
    """The table that the program itself uses. `read` takes link-time addresses, of a file or of memory."""
    for segment in segments:
        if segment.type == PT_GNU_EH_FRAME:
            try:
                return _SearchTable(read, header, segment)
            except struct.error:
                break
    return ()


def file_unwind_table(elf: ElfFile) -> UnwindTable:
    return unwind_table(elf.read, elf.header, elf.segments) or _walk_eh_frame(elf)


def all_bounds(elf: ElfFile) -> Iterable[Bounds]:
    """The same entries, much faster for one who reads them all."""
    table = file_unwind_table(elf)
    return table.whole(elf) if isinstance(table, _SearchTable) else table


def _walk_eh_frame(elf: ElfFile) -> list[Bounds]:
    """`gcc -static` writes the entries but no search table."""
    section = elf.section(".eh_frame")
    if section is None:
        return []
    entries = _Entries(elf.read, elf.header)
    length = struct.Struct(elf.header.order + "I")
    found = []
    address = section.address
    while address < section.address + section.size and len(prefix := elf.read(address, length.size)) == length.size:
        (size,) = length.unpack(prefix)
        if size and (bounds := entries.bounds(address)):
            found.append(bounds)
        address += length.size + size
    return sorted(found)


def bounds_in(table: UnwindTable, address: int) -> Bounds | None:
    index = bisect_right(table, address, key=lambda bounds: bounds[0]) - 1
    return table[index] if index >= 0 and address < table[index][1] else None
