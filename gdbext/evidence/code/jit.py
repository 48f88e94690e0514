"""Names generated code from the ELF objects that a JIT compiler lists for debuggers ("JIT Interface" in gdb's manual).

The list is in the memory of a process that crashed, so it may be damaged: every walk and read has a limit.
"""

import struct
from collections.abc import Iterable, Iterator

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import ET_REL, Section, read_header
from gdbext.elf.symbols import STT_OBJECT, symbol_tables
from gdbext.evidence.code.image import Image
from gdbext.evidence.targets.target import Target

__all__ = ["JitObjects"]

_VERSION = 1
_DESCRIPTOR = {4: "I 4x 4x I", 8: "I 4x 8x Q"}  # struct jit_descriptor: version, first_entry
_ENTRY = {4: "I 4x I 4x Q", 8: "Q 8x Q Q"}  # struct jit_code_entry: next_entry, symfile_addr, symfile_size
_I386_ENTRY = "I 4x I Q"  # its ABI aligns a uint64_t to four bytes
_MAX_OBJECTS = 1 << 15
_MAX_TABLE_BYTES = 16 << 20
_MAX_OBJECT_BYTES = 64 << 20


class JitObjects:
    def __init__(self, target: Target, images: Iterable[Image | None]) -> None:
        """Each of `images` may hold a compiler, with a list of its own."""
        self._target = target
        self._budget = _MAX_TABLE_BYTES
        entries = (entry for image in images if image for entry in self._entries(image))
        self._code = [
            (section, index, place)
            for _, place in zip(range(_MAX_OBJECTS), entries, strict=False)
            for index, section in enumerate(self._sections(*place))
            if section.executable
        ]

    def function_at(self, address: int) -> tuple[str, int, int] | None:
        """Name, start and size of the sized symbol that contains `address`."""
        holders = [code for code in self._code if 0 <= address - code[0].address < code[0].size]
        if len(holders) != 1:  # of two objects that claim the address, one is stale
            return None
        section, index, (start, size) = holders[0]
        elf = ElfFile("a JIT compiler's object", self._target.read(start, min(size, _MAX_OBJECT_BYTES)))
        # The compiler writes each section's real address into its header, and leaves the symbols as they were.
        base = section.address if elf.header.type == ET_REL else 0
        for symbol in (symbol for table in symbol_tables(elf) for symbol in table):
            if symbol.section == index and symbol.is_code and 0 <= address - base - symbol.address < symbol.size:
                return elf.string_at(symbol.name_offset), base + symbol.address, symbol.size
        return None

    def _entries(self, image: Image) -> Iterator[tuple[int, int]]:
        """The address and size of each object."""
        tables = symbol_tables(image.elf) if image.elf else []
        symbol = next(filter(None, (table.named("__jit_debug_descriptor") for table in reversed(tables))), None)
        if symbol is None or symbol.type != STT_OBJECT:
            return
        machine = self._target.machine
        layout = _I386_ENTRY if machine.name == "i386" else _ENTRY[machine.word_size]
        version, entry = self._record(_DESCRIPTOR[machine.word_size], image.bias + symbol.address) or (0, 0)
        seen = {0}
        while version == _VERSION and entry not in seen and (fields := self._record(layout, entry)):
            seen.add(entry)
            entry, start, size = fields
            yield start, size

    def _record(self, fields: str, address: int) -> tuple[int, ...] | None:
        layout = struct.Struct(self._target.order + fields)
        data = self._target.read(address, layout.size)
        return layout.unpack(data) if len(data) == layout.size else None

    def _sections(self, start: int, size: int) -> list[Section]:
        def read(offset: int, wanted: int) -> bytes:
            data = self._target.read(start + offset, max(0, min(wanted, size - offset, self._budget)))
            self._budget -= len(data)
            return data

        header = read_header(read)
        return header.sections(read) if header else []
