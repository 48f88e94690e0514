"""Hosts that have no iced-x86."""

import runpy
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.support import process

ROOT = Path(__file__).parents[2]


def test_without_iced_the_answer_is_the_same_but_not_exact():
    script = (
        "import sys; sys.modules['iced_x86'] = None\n"
        "from gdbext.isa import architecture\n"
        "found = architecture('x86_64').decode(bytes.fromhex('62f17f287f8018000000'))\n"
        "print(found.text, *sorted(found.needs), found.exact)"
    )
    printed = process.run(sys.executable, "-c", script).check().stdout
    assert printed == "vmovdqu8 %ymm0,0x18(%rax) avx512bw avx512vl False\n"


def test_the_committed_table_is_what_its_script_writes(iced):
    tool = runpy.run_path(str(ROOT / "tools" / "x86_opcodes.py"))
    assert tool["TABLE"].read_text() == tool["render"]()


def headers():
    for prefix, escape in product(["", "66", "f2", "f3", "48"], ["0f", "0f38", "0f3a"]):
        yield bytes.fromhex(prefix + escape)
    for w, pp in product((0, 0x80), range(4)):
        for length in (0, 1):
            yield from (bytes([0xC4, 0xE0 | table, w | 0x78 | length << 2 | pp]) for table in (1, 2, 3))
            yield from (bytes([0x8F, 0xE0 | table, w | 0x78 | length << 2]) for table in (8, 9, 10) if not pp)
            yield from (bytes([0x62, 0xF0 | table, w | 0x7C | pp, length << 6 | 8]) for table in (1, 2, 3, 5, 6))


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_across_the_opcode_maps_the_needs_and_lengths_are_those_of_iced(iced, fallback, arch):
    compared, different = 0, []
    for header, opcode, modrm in product(headers(), range(256), (b"\xd0", b"\x0c\x1a")):
        data = header + bytes([opcode]) + modrm + bytes(4)
        exact = iced[arch].decoder.decode(data, None, "att")
        if exact and exact.needs:
            compared += 1
            found = fallback[arch].decode(data)
            if (found.needs, found.data, found.runs_as) != (exact.needs, exact.data, exact.runs_as):
                different.append((data.hex(), exact.text, found.text))
    assert compared > 5000
    assert different == []
