"""Go's own function table, all that a stripped Go program has. Layouts are those of the runtime's `pcHeader`."""

import struct
from bisect import bisect_right

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import Section

__all__ = ["go_function_at", "go_table"]

_GO_1_16, _GO_1_18, _GO_1_20 = 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1
_PREFIX_SIZE = 8  # magic, padding, instruction quantum, pointer size


def go_table(elf: ElfFile) -> Section | None:
    return elf.section(".gopclntab") or elf.section(".data.rel.ro.gopclntab")


def go_function_at(elf: ElfFile, address: int) -> tuple[str, int, int] | None:
    """Name, start and size. The size includes the padding before the next function."""
    section = go_table(elf)
    try:
        return _search(elf, section.offset, address) if section else None
    except (struct.error, OverflowError):
        return None


def _search(elf: ElfFile, table: int, address: int) -> tuple[str, int, int] | None:
    order, word = elf.header.order, elf.header.word
    (magic,) = struct.unpack_from(order + "I", elf.data, table)
    if magic in (_GO_1_18, _GO_1_20):
        count, _, text, names, _, _, _, functions = struct.unpack_from(
            f"{order}8{word}", elf.data, table + _PREFIX_SIZE
        )
        field = "I"
        if not text and (code := elf.section(".text")):  # left for the loader to fill in
            text = code.address
    elif magic == _GO_1_16:
        count, _, names, _, _, _, functions = struct.unpack_from(f"{order}7{word}", elf.data, table + _PREFIX_SIZE)
        field, text = word, 0
    else:
        return None
    row = struct.Struct(order + 2 * field)

    def entry(index: int) -> int:
        return int(text + struct.unpack_from(order + field, elf.data, table + functions + index * row.size)[0])

    index = bisect_right(range(count + 1), address, key=entry) - 1
    if not 0 <= index < count:
        return None
    _, details = row.unpack_from(elf.data, table + functions + index * row.size)
    _, name = struct.unpack_from(f"{order}{field}I", elf.data, table + functions + details)
    return elf.string_at(table + names + name), entry(index), entry(index + 1) - entry(index)
