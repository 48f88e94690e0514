"""Numbers of which only some bits are known. They have no width, and are in two's complement, as Python's are."""

from dataclasses import dataclass

__all__ = ["ANYTHING", "Bits", "bit_for"]


@dataclass(slots=True)  # not frozen, which would double the time that one takes to make
class Bits:
    ones: int
    """Those known to be set."""
    unknown: int = 0

    @property
    def number(self) -> int | None:
        return None if self.unknown else self.ones

    @property
    def truth(self) -> bool | None:
        """Whether it is other than zero."""
        return True if self.ones else None if self.unknown else False

    def low(self, width: int) -> "Bits":
        mask = (1 << width) - 1
        return Bits(self.ones & mask, self.unknown & mask)

    def signed(self, width: int) -> "Bits":
        mask, sign = (1 << width) - 1, 1 << width - 1
        return Bits((self.ones & mask ^ sign) - sign, (self.unknown & mask ^ sign) - sign)

    def with_field(self, shift: int, width: int, value: "Bits") -> "Bits":
        mask = (1 << width) - 1 << shift
        return Bits(
            self.ones & ~mask | value.ones << shift & mask, self.unknown & ~mask | value.unknown << shift & mask
        )

    def either(self, other: "Bits") -> "Bits":
        """What is known of a number that is one of the two."""
        return Bits(self.ones & other.ones, self.unknown | other.unknown | self.ones ^ other.ones)

    def __and__(self, other: "Bits") -> "Bits":
        ones = self.ones & other.ones
        return Bits(ones, (self.ones | self.unknown) & (other.ones | other.unknown) & ~ones)

    def __or__(self, other: "Bits") -> "Bits":
        ones = self.ones | other.ones
        return Bits(ones, (self.unknown | other.unknown) & ~ones)

    def __xor__(self, other: "Bits") -> "Bits":
        return _but(self.ones ^ other.ones, self.unknown | other.unknown)

    def __invert__(self) -> "Bits":
        return _but(~self.ones, self.unknown)

    def __lshift__(self, count: int) -> "Bits":
        return Bits(self.ones << count, self.unknown << count)

    def __rshift__(self, count: int) -> "Bits":
        return Bits(self.ones >> count, self.unknown >> count)

    def __add__(self, other: "Bits") -> "Bits":
        """A carry is known where it is the same with all unknown bits clear as with all of them set."""
        least = self.ones + other.ones
        return _but(least, least ^ least + self.unknown + other.unknown | self.unknown | other.unknown)

    def __sub__(self, other: "Bits") -> "Bits":
        known = self.ones - other.ones
        return _but(known, known + self.unknown ^ known - other.unknown | self.unknown | other.unknown)

    def __mul__(self, other: "Bits") -> "Bits":
        return ANYTHING if self.unknown or other.unknown else Bits(self.ones * other.ones)


ANYTHING = Bits(0, -1)


def bit_for(truth: bool | None) -> Bits:
    return Bits(int(truth is True), int(truth is None))


def _but(ones: int, unknown: int) -> Bits:
    return Bits(ones & ~unknown, unknown)
