"""From what the user typed to an address, without running or changing the program."""

import re

import gdb

__all__ = ["address_of"]

# A call, an assignment or an increment. A C++ name such as `count()` looks like one, so it must not be evaluated.
_SIDE_EFFECT = re.compile(r"[\w>\])'](?<!sizeof)\s*\(|\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=")


def address_of(place: str) -> int:
    expression = place[1:] if place.startswith("*") else place
    try:
        if _SIDE_EFFECT.search(expression):
            raise gdb.error("No function has that name, and as an expression it could change the program.")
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
