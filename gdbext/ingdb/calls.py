"""The selected thread's arguments at a function's first instruction, its result after it, and calls of our own."""

from typing import Dict, NamedTuple, Optional, Tuple

import gdb

__all__ = ["Detour", "argument", "is_supported", "pointer_at", "result", "return_address", "string_at"]


class _Convention(NamedTuple):
    arguments: Tuple[str, ...]
    result: str
    link: Optional[str]  # else the return address is on the stack


# From the System V x86-64 ABI and AAPCS64, by gdb's name for the architecture. Both are 64-bit and little-endian.
_CONVENTIONS = {
    "i386:x86-64": _Convention(("rdi", "rsi", "rdx", "rcx", "r8", "r9"), "rax", None),
    "aarch64": _Convention(tuple(f"x{number}" for number in range(8)), "x0", "x30"),
}
_WORD = 8
_DETOUR_STACK = 256  # it keeps the stack's alignment
_PAGE = 4096
_LONGEST_STRING = 1 << 14


def is_supported() -> bool:
    return gdb.newest_frame().architecture().name() in _CONVENTIONS


def argument(index: int) -> int:
    return _register(_convention().arguments[index])


def result() -> int:
    return _register(_convention().result) & 0xFFFFFFFF


def return_address() -> int:
    link = _convention().link
    return _register(link) if link else pointer_at(_register("sp"))


def pointer_at(address: int) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, _WORD)), "little")


def string_at(address: int) -> str:
    data = b""
    while b"\0" not in data and len(data) < _LONGEST_STRING:
        start = address + len(data)
        data += bytes(gdb.selected_inferior().read_memory(start, min(256, _PAGE - start % _PAGE)))
    return data.partition(b"\0")[0].decode(errors="replace")


class Detour:
    """Sends a thread that is at a function's first instruction through another function, and back to the same place.

    gdb's own calls will not do in a breakpoint's condition: before gdb 15 they leave other threads stopped.
    """

    def __init__(self, function: int, *arguments: int) -> None:
        convention = _convention()
        kept = (*convention.arguments, *filter(None, [convention.link]), "sp")
        self._saved: Dict[str, int] = {name: _register(name) for name in kept}
        self.start = _register("pc")
        changes = {**dict(zip(convention.arguments, arguments)), "sp": self._saved["sp"] - _DETOUR_STACK}
        if convention.link:
            changes[convention.link] = self.start
        else:
            gdb.selected_inferior().write_memory(changes["sp"], self.start.to_bytes(_WORD, "little"))
        self._sp_at_end = changes["sp"] + (0 if convention.link else _WORD)
        _set_registers({**changes, "pc": function})

    def is_back(self) -> bool:
        return (_register("pc"), _register("sp")) == (self.start, self._sp_at_end)

    def end(self) -> int:
        """Puts the registers back, and gives the other function's result."""
        value = result()
        _set_registers(self._saved)
        return value


def _convention() -> _Convention:
    return _CONVENTIONS[gdb.newest_frame().architecture().name()]


def _register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name)) & ((1 << 8 * _WORD) - 1)


def _set_registers(values: Dict[str, int]) -> None:
    language = gdb.parameter("language")
    gdb.execute("set language c", to_string=True)
    try:
        for name, value in values.items():
            gdb.parse_and_eval(f"${name} = {value:#x}")
    finally:
        gdb.execute(f"set language {language}", to_string=True)
