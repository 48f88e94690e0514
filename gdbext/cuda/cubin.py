"""A cubin as the driver has relocated it: its symbols hold the addresses that the GPU ran them at."""

import re
import struct
from dataclasses import dataclass

from gdbext.cuda.lines import device_calls_at
from gdbext.elf.dwarf.lines import InlinedCall
from gdbext.elf.file import ElfFile
from gdbext.elf.symbols import Symbol, symbol_tables

__all__ = ["DeviceFunction", "function_in"]

_STT_FUNC = 2
# `.nv.info` is a list of attributes. Only those of the sized format go on past this header.
_ATTRIBUTE = struct.Struct("<BBH")  # format, attribute, size or value
_REGISTER_COUNT = struct.Struct("<II")  # symbol, count
_EIFMT_SVAL, _EIATTR_REGCOUNT = 4, 0x2F
_MAX_CODE_BYTES = 4 << 20
# A device function that ptxas copied into a kernel's section is named $KERNEL$FUNCTION.
_COPY_PREFIX = re.compile(r"^\$[^$]+\$(?=.)")


@dataclass(frozen=True)
class DeviceFunction:
    cubin: ElfFile
    name: str
    """Mangled."""
    start: int
    code: bytes
    owner: str
    """The function that its section is named for: itself, or the kernel that it was copied into."""
    in_kernel: bool
    """Whether `owner` is a kernel."""
    registers: int | None
    """How many each thread of `owner` has."""

    def calls_at(self, address: int) -> tuple[InlinedCall, ...]:
        return device_calls_at(self.cubin, address, self.name)


def function_in(cubin: ElfFile, address: int) -> DeviceFunction | None:
    for table in symbol_tables(cubin)[:1]:
        # A function that was never loaded stays at 0.
        functions = [s for s in table if s.type == _STT_FUNC and s.address and 0 < s.section < len(cubin.sections)]
        if around := [s for s in functions if s.address <= address < s.address + s.size]:
            symbol = max(around, key=lambda s: s.address)
            first = min((s for s in functions if s.section == symbol.section), key=lambda s: s.address)
            return _function(cubin, symbol, first, next(n for n, s in enumerate(table) if s == first))
    return None


def _function(cubin: ElfFile, symbol: Symbol, first: Symbol, first_number: int) -> DeviceFunction:
    section = cubin.sections[symbol.section]
    within = symbol.address - first.address
    size = min(symbol.size, section.size - within, _MAX_CODE_BYTES)
    owner = cubin.string_at(first.name_offset)
    return DeviceFunction(
        cubin,
        _COPY_PREFIX.sub("", cubin.string_at(symbol.name_offset)),
        symbol.address,
        cubin.read_at(section.offset + within, max(size, 0)),
        owner,
        cubin.section(f".nv.constant0.{owner}") is not None,  # the bank of a kernel's parameters
        _register_count(cubin, first_number),
    )


def _register_count(cubin: ElfFile, symbol: int) -> int | None:
    section = cubin.section(".nv.info")
    data, at = cubin.contents(section) if section else b"", 0
    while at + _ATTRIBUTE.size + _REGISTER_COUNT.size <= len(data):
        form, attribute, size = _ATTRIBUTE.unpack_from(data, at)
        at += _ATTRIBUTE.size
        owner, count = _REGISTER_COUNT.unpack_from(data, at)
        if (form, attribute, owner) == (_EIFMT_SVAL, _EIATTR_REGCOUNT, symbol):
            return int(count)
        at += size if form == _EIFMT_SVAL else 0
    return None
