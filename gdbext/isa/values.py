"""Abstract values: 64-bit numbers of which only some bits are known, and what they were computed from."""

from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import NamedTuple

__all__ = [
    "ADDRESS",
    "FRAME",
    "MASK",
    "UNKNOWN",
    "UNSEEN",
    "Base",
    "Flag",
    "Input",
    "Inside",
    "Operator",
    "Returned",
    "Value",
]

MASK = (1 << 64) - 1
ADDRESS = 1
"""The mark of a number that is an address in the file. An analysis may add marks of its own."""
UNSEEN = 128
"""Beside it, the mark of an address that no value of unknown origin can equal."""
_MOST_ORIGINS = 8


class Input(NamedTuple):
    """What a function finds on entry: in a register, at an address, or at an offset from another input."""

    at: str | int
    size: int = 0
    parent: "Input | None" = None

    @property
    def root(self) -> "Input":
        return self.parent.root if self.parent else self


class Returned(NamedTuple):
    """What the call at one site returned."""

    site: int
    allocated: bool = False


class Inside(NamedTuple):
    """A place in the stack frame."""

    offset: int


Base = Input | Returned
Origins = frozenset[int | Input | Inside]
FRAME = Input("sp")
_NONE: Origins = frozenset()
_FRAME_POINTER = Inside(-8)  # on x86-64, after `push %rbp`


class Value(NamedTuple):
    ones: int
    """The bits that are known to be set."""
    unknown: int = 0
    marks: int = 0
    """Passed on to whatever is computed from it."""
    origins: Origins = _NONE
    """The inputs that it depends on, and the addresses that it may be or be near."""
    base: Base | None = None
    offset: int = 0
    """With a `base`, it is exactly that much more than the symbol."""

    @property
    def number(self) -> int | None:
        return None if self.unknown else self.ones

    @property
    def truth(self) -> bool | None:
        """Whether it is other than zero."""
        return True if self.ones else None if self.unknown else False

    def numbers(self) -> Iterator[int]:
        """All that it may be."""
        bits = self.unknown
        yield self.ones | bits
        while bits:
            bits = bits - 1 & self.unknown
            yield self.ones | bits

    def pointees(self) -> Iterator[int | Inside]:
        """What it may point at, in the file or in the frame."""
        if self.marks & ADDRESS:
            yield self.ones
        elif self.base is FRAME:
            yield Inside(self.offset)
        for origin in self.origins:
            if not isinstance(origin, Input):
                yield origin

    def marked(self, marks: int) -> "Value":
        return self if not marks & ~self.marks else _new(Value, (*self[:2], self.marks | marks, *self[3:]))


Operator = Callable[[Value, Value], Value]
_new = tuple.__new__  # twice as fast as a NamedTuple's own constructor
UNKNOWN = Value(0, MASK)


def symbol(base: Base) -> Value:
    return Value(0, MASK, 0, frozenset([base]) if isinstance(base, Input) and base is not FRAME else _NONE, base)


def derived(ones: int, unknown: int, a: Value, b: Value) -> Value:
    """A number that is computed from two others. Where it is no exact address, it remembers those that went into it."""
    marks, origins = a.marks | b.marks, a.origins
    if b.origins and b.origins is not origins:
        origins = origins | b.origins if origins else b.origins
    if unknown and (marks & ADDRESS or a.base is FRAME or b.base is FRAME):
        marks, origins = marks & ~ADDRESS, origins.union(a.pointees(), b.pointees())
    return _new(Value, (ones, unknown, marks, origins, None, 0))


def mixed(a: Value, b: Value) -> Value:
    """Any function of the two. Of a long computation, the cells that it read are not kept."""
    found = derived(0, MASK, a, b)
    if len(found.origins) <= _MOST_ORIGINS:
        return found
    return found._replace(origins=frozenset(o for o in found.origins if not isinstance(o, Input) or not o.size))


def either(a: Value, b: Value) -> Value:
    """The join: what is known of a number that is one of the two."""
    if a == b:
        return a
    if a.base is not None and a[4:] == b[4:]:
        return a._replace(marks=a.marks | b.marks, origins=a.origins | b.origins)
    return derived(a.ones & b.ones, a.unknown | b.unknown | a.ones ^ b.ones, a, b)


def choices(value: Value) -> list[int]:
    """All that it may be, if it is one address or just the join of several."""
    if not value.unknown:
        return [value.ones]
    addresses = [origin for origin in value.origins if isinstance(origin, int)]
    is_join = len(addresses) > 1 and reduce(either, map(Value, addresses))[:2] == value[:2]
    return addresses if is_join else []


def _but(ones: int, unknown: int, a: Value, b: Value) -> Value:
    return derived(ones & ~unknown & MASK, unknown & MASK, a, b)


def _moved(a: Value, by: int) -> Value:
    return _new(Value, (*a[:5], (a.offset + by + (1 << 63) & MASK) - (1 << 63)))


def _lowered(a: Value, by: int) -> Value:
    """Unoptimised code adds an index to the frame pointer first, and then subtracts the array's distance from that."""
    if by >= 0 or _FRAME_POINTER not in a.origins:
        return a
    return a._replace(origins=a.origins - {_FRAME_POINTER} | {Inside(_FRAME_POINTER.offset + by)})


def add(a: Value, b: Value) -> Value:
    """A carry is known where it is the same with all unknown bits clear as with all of them set."""
    if a.base is not None and not b.unknown and not b.marks & ADDRESS:
        return _moved(a, b.ones)
    if b.base is not None and not a.unknown and not a.marks & ADDRESS:
        return _moved(b, a.ones)
    a = a if b.unknown else _lowered(a, _signed(b.ones, 64))
    if a.unknown & b.unknown & 1 and a.unknown | b.unknown == MASK:
        return mixed(a, b)
    least = a.ones + b.ones
    return _but(least, least ^ least + a.unknown + b.unknown | a.unknown | b.unknown, a, b)


def subtract(a: Value, b: Value) -> Value:
    if a.base is not None and not b.unknown:
        return _moved(a, -b.ones)
    if a.base is FRAME and b.base is FRAME:
        return Value(a.offset - b.offset & MASK, 0, a.marks | b.marks)
    a = a if b.unknown else _lowered(a, -_signed(b.ones, 64))
    known = a.ones - b.ones
    found = _but(known, known + a.unknown ^ known - b.unknown | a.unknown | b.unknown, a, b)
    return found._replace(marks=found.marks & ~ADDRESS) if a.marks & b.marks & ADDRESS else found


def multiply(a: Value, b: Value) -> Value:
    return mixed(a, b) if a.unknown or b.unknown else derived(a.ones * b.ones & MASK, 0, a, b)


def bit_and(a: Value, b: Value) -> Value:
    if a.base is FRAME and not b.unknown and b.ones >> 63:  # an aligned stack pointer
        return _moved(a, (a.offset & b.ones) - a.offset)
    ones = a.ones & b.ones
    return derived(ones, (a.ones | a.unknown) & (b.ones | b.unknown) & ~ones, a, b)


def bit_or(a: Value, b: Value) -> Value:
    ones = a.ones | b.ones
    return derived(ones, (a.unknown | b.unknown) & ~ones, a, b)


def bit_xor(a: Value, b: Value) -> Value:
    unknown = a.unknown | b.unknown
    return mixed(a, b) if a.unknown and b.unknown and unknown == MASK else _but(a.ones ^ b.ones, unknown, a, b)


def shift_left(a: Value, b: Value) -> Value:
    return mixed(a, b) if b.unknown else _but(a.ones << min(b.ones, 64), a.unknown << min(b.ones, 64), a, b)


def shift_right(a: Value, b: Value) -> Value:
    return mixed(a, b) if b.unknown else derived(a.ones >> b.ones, a.unknown >> b.ones, a, b)


def shift_signed(a: Value, b: Value) -> Value:
    return mixed(a, b) if b.unknown else _but(_signed(a.ones, 64) >> b.ones, _signed(a.unknown, 64) >> b.ones, a, b)


def truncate(a: Value, b: Value) -> Value:
    """To the bits of the mask `b`."""
    return a if not (a.ones | a.unknown) & ~b.ones else derived(a.ones & b.ones, a.unknown & b.ones, a, b)


def wrap(a: Value, b: Value) -> Value:
    """Likewise on a 32-bit machine, where that much is a whole pointer."""
    return truncate(a, b) if a.base is None else _new(Value, (*a[:5], _signed(a.offset, 32)))


def sign_extend(a: Value, b: Value) -> Value:
    """From a width of `b` bits."""
    return _but(_signed(a.ones, b.ones), _signed(a.unknown, b.ones), a, b)


def reverse(a: Value, b: Value) -> Value:
    """The lowest `b` bits, in the opposite order."""
    ones, unknown = (int(f"{bits:064b}"[::-1], 2) >> 64 - b.ones for bits in a[:2])
    return derived(ones, unknown, a, b)


def leading_zeros(a: Value, b: Value) -> Value:
    """Of a number of `b` bits."""
    fewest, most = b.ones - (a.ones | a.unknown).bit_length(), b.ones - a.ones.bit_length()
    return _but(fewest, (1 << (fewest ^ most).bit_length()) - 1, a, b)


def _signed(number: int, width: int) -> int:
    sign = 1 << width - 1
    return (number & 2 * sign - 1 ^ sign) - sign


class Flag:
    """The bits of a comparison's result. Every condition is one of them, or its opposite."""

    EQUAL, BELOW, NOT_ABOVE, NEGATIVE, LESS, NOT_GREATER = range(6)


def flags_of(*truths: bool | None) -> Value:
    """In the order of `Flag`."""
    ones = unknown = 0
    for truth in reversed(truths):
        ones, unknown = ones << 1 | (truth is True), unknown << 1 | (truth is None)
    return Value(ones, unknown)


def _as_condition(flags: Value, a: Value, b: Value) -> Value:
    """To compare an address gives it to nobody."""
    origins = frozenset([origin for origin in a.origins | b.origins if isinstance(origin, Input)])
    return _new(Value, (flags.ones, flags.unknown, (a.marks | b.marks) & ~ADDRESS, origins, None, 0))


def _order(low: int, high: int, other_low: int, other_high: int) -> tuple[bool | None, bool | None]:
    """Whether a number of one range is less than one of another, and whether it is at most that."""
    less = True if high < other_low else False if low >= other_high else None
    return less, True if high <= other_low else False if low > other_high else None


@cache
def compare(width: int) -> Operator:
    """The flags of a subtraction."""
    mask, sign = (1 << width) - 1, 1 << width - 1
    undecided = flags_of(*[None] * 6)

    def signed_range(ones: int, unknown: int) -> tuple[int, int]:
        least = (ones ^ sign) & ~unknown
        return least, least | unknown

    def flags(a: Value, b: Value) -> Value:
        if a.base is FRAME and b.base is FRAME:
            a, b = (Value(value.offset + (sign >> 1) & mask, 0, value.marks) for value in (a, b))
        elif (a.base is FRAME or (isinstance(a.base, Returned) and a.base.allocated)) and b.number == 0:
            a = Value(1, 0, a.marks)
        elif (
            (a.marks | b.marks) & UNSEEN
            and {a.unknown, b.unknown} == {0, mask}
            and not ((other := a if a.unknown else b).marks & UNSEEN or any(other.pointees()))
        ):
            return _as_condition(Value(0, undecided.unknown & ~(1 << Flag.EQUAL)), a, b)
        x, x_unknown, y, y_unknown = a.ones & mask, a.unknown & mask, b.ones & mask, b.unknown & mask
        if mask in (x_unknown, y_unknown):
            return _as_condition(undecided, a, b)
        exact = not (x_unknown or y_unknown)
        equal = False if (x ^ y) & ~(x_unknown | y_unknown) else exact or None
        below, not_above = _order(x, x | x_unknown, y, y | y_unknown)
        less, not_greater = _order(*signed_range(x, x_unknown), *signed_range(y, y_unknown))
        negative = bool(x - y & sign) if exact else None if y or y_unknown else less
        return _as_condition(flags_of(equal, below, not_above, negative, less, not_greater), a, b)

    return flags


@cache
def sum_flags(width: int, carry_is_below: bool) -> Operator:
    """The flags of an addition. x86 reads a carry as "below", and Arm reads its absence so."""
    mask = (1 << width) - 1

    def flags(a: Value, b: Value) -> Value:
        if (a.unknown | b.unknown) & mask:
            return result_flags(width)(add(a, b), b)
        total, less = (a.ones & mask) + (b.ones & mask), _signed(a.ones, width) + _signed(b.ones, width) < 0
        equal, below = not total & mask, (total > mask) == carry_is_below
        negative = bool(total >> width - 1 & 1)
        return _as_condition(flags_of(equal, below, below or equal, negative, less, less or equal), a, b)

    return flags


@cache
def result_flags(width: int) -> Operator:
    """Those that a result alone gives: whether it is zero or negative."""
    rest = 0x3F ^ (1 << Flag.EQUAL | 1 << Flag.NEGATIVE)

    def flags(a: Value, b: Value) -> Value:
        found = compare(width)(a, Value(0))
        return _new(Value, (found.ones & ~rest, found.unknown | rest, *found[2:]))

    return flags
