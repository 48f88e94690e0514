"""Partly known numbers, against Python's integers."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.isa.bits import Bits

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
numbers = st.integers(-(1 << 10), 1 << 10)
partly_known = st.builds(lambda number, hidden: (number, Bits(number & ~hidden, hidden)), numbers, numbers)


def allows(bits, number):
    return number & ~bits.unknown == bits.ones


@pytest.mark.parametrize("name", ["add", "sub", "mul", "and_", "or_", "xor"])
@seeded
@given(partly_known, partly_known)
def test_no_bit_of_a_result_is_wrong(name, first, second):
    apply = getattr(operator, name)
    real = apply(first[0], second[0])
    assert allows(apply(first[1], second[1]), real)
    assert apply(Bits(first[0]), Bits(second[0])).number == real


@seeded
@given(partly_known, partly_known)
def test_either_of_two_allows_both(first, second):
    both = first[1].either(second[1])
    assert allows(both, first[0])
    assert allows(both, second[0])


@seeded
@given(partly_known)
def test_a_byte_is_widened_with_its_sign(pair):
    number, bits = pair
    assert allows(bits.signed(8), int.from_bytes(bytes([number & 0xFF]), "little", signed=True))
