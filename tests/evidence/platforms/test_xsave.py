"""XSAVE areas of CPUs that are not at hand, constructed from the offsets in the vendors' manuals."""

import struct

import pytest

from gdbext.evidence.platforms.xsave import layout_from_note, registers_in_area

AVX512 = 0xE7


def area(size, in_use, pieces):
    data = bytearray(size)
    data[512:520] = struct.pack("<Q", in_use)
    for offset, value in pieces.items():
        data[offset : offset + len(value)] = value
    return bytes(data)


@pytest.mark.parametrize(("size", "masks", "high", "upper"), [(2696, 1088, 1152, 1664), (2440, 832, 896, 1408)])
def test_zmm_registers_are_put_together_in_intels_layout_and_amds(size, masks, high, upper):
    pieces = {176: b"a" * 16, 592: b"b" * 16, high + 32: b"c" * 32, upper + 64: b"d" * 64, masks + 8: b"k" * 8}
    assert registers_in_area(area(size, AVX512, pieces), AVX512, ["zmm1", "ymm17", "k1"]) == {
        "zmm1": b"a" * 16 + b"b" * 16 + b"c" * 32,
        "ymm17": b"d" * 32,
        "k1": b"k" * 8,
    }


def test_the_cores_own_layout_note_wins():
    layout = layout_from_note(struct.pack("<4I", 5, 64, 960, 0))
    assert registers_in_area(area(2696, AVX512, {960: b"k" * 8}), AVX512, ["k0"], layout) == {"k0": b"k" * 8}


def test_unused_state_is_zero_and_absent_state_is_left_out():
    data = area(832, 0b011, {160: b"a" * 16, 576: b"stale" * 4})
    assert registers_in_area(data, 0b111, ["ymm0", "zmm0", "tmm0"]) == {"ymm0": b"a" * 16 + bytes(16)}
