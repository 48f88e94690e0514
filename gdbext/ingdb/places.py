"""From what the user typed to an address, without running or changing the program."""

import contextlib
import re
from typing import Iterator

import gdb

__all__ = ["address_of"]

# A call, an assignment or an increment. A C++ name such as `count()` looks like one, so it must not be evaluated.
_SIDE_EFFECT = re.compile(r"[\w>\])'](?<!sizeof)\s*\(|\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=")
_REFUSAL = "No function has that name, and as an expression it could change the program."


def address_of(place: str) -> int:
    with _calls_forbidden():
        return _address_of(place)


@contextlib.contextmanager
def _calls_forbidden() -> Iterator[None]:
    """No pattern finds every call: `t[0]` is one if C++ overloads the operator, and in Ada so is a bare name."""
    try:
        setting, allowed = "may-call-functions", gdb.parameter("may-call-functions")
    except RuntimeError:  # gdb 8.2 lacks it, but has to write to the stack before it can call anything
        setting, allowed = "may-write-memory", gdb.parameter("may-write-memory")
    gdb.execute(f"set {setting} off", to_string=True)
    try:
        yield
    except gdb.error as error:
        if setting in str(error) or "Writing to memory" in str(error):
            raise gdb.error(_REFUSAL) from None
        raise
    finally:
        gdb.execute(f"set {setting} {'on' if allowed else 'off'}", to_string=True)


def _address_of(place: str) -> int:
    expression = place[1:] if place.startswith("*") else place
    try:
        if _SIDE_EFFECT.search(expression):
            raise gdb.error(_REFUSAL)
        value = gdb.parse_and_eval(expression)
    except gdb.error:
        address = 0 if place.lstrip("'\" ").startswith("*") else _location(place)
        if not address:
            raise
        return address
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_FUNC, gdb.TYPE_CODE_METHOD, gdb.TYPE_CODE_ARRAY, gdb.TYPE_CODE_ERROR):
        if value.address is None:
            raise gdb.error("It has no address.")
        value = value.address
    elif kind.code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
        raise gdb.error("It is neither a function nor an address.")
    return int(value) & ((1 << 8 * value.type.sizeof) - 1)


def _location(place: str) -> int:
    """The address of FILE:LINE or a function as `break` reads them, or 0."""
    try:
        rest, lines = gdb.decode_line(place)
    except gdb.error:
        return 0
    if rest or not lines:
        return 0
    if not lines[0].pc and lines[0].symtab:  # a line that has no code
        raise gdb.error("That line has no code.")
    return int(lines[0].pc or 0)
