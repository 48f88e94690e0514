from importlib.util import find_spec

import pytest

from tests.support import crash, snippet

CODE = """
vmovdqu8 (%rsp), %zmm1{%k2}{z}
kmovw %k2, %k3
vaddps %zmm1, %zmm1, %zmm17
pblendvb %xmm2, %xmm3
paddb %mm0, %mm1
tilezero %tmm4
lzcnt %eax, %eax
"""


@pytest.fixture(scope="module")
def usage(build, tmp_path_factory):
    program = snippet.program(build, CODE, flags=["-s", "-fcf-protection=none"])
    return snippet.explained(crash.under_qemu(program, tmp_path_factory.mktemp("core"), cpu="Nehalem"))["vector_usage"]


def test_every_kind_of_register_is_counted_implicit_ones_too(usage):
    assert {name: (n["reads"], n["writes"]) for name, n in usage["registers"].items()} == {
        "mm0": (1, 0),
        "mm1": (1, 1),
        "xmm0": (1, 0),
        "xmm2": (1, 0),
        "xmm3": (1, 1),
        "zmm1": (1, 1),
        "zmm17": (0, 1),
        "k2": (2, 0),
        "k3": (0, 1),
        # capstone, which serves where iced-x86 has no wheel, knows no tile registers.
        **({"tmm4": (0, 1)} if find_spec("iced_x86") else {}),
    }
    assert usage["widest_bits"] == 512


def test_stripped_code_has_the_bounds_of_its_unwind_entry(usage):
    assert (usage["function"], usage["bounds"], usage["instructions"]) == (None, "unwind-table", 8)


def test_only_what_would_fault_is_missing(usage):
    assert usage["extensions"] == {"abm": 1, "amx_tile": 1, "avx512bw": 1, "avx512f": 2, "sse4_1": 1}
    assert usage["missing"] == ["amx_tile", "avx512bw", "avx512f"]
    assert [place["text"].split()[0] for place in usage["would_fault"]] == ["vmovdqu8", "kmovw", "vaddps", "tilezero"]
    assert usage["would_fault"][0]["address"] == usage["start"]


def test_code_without_symbol_or_unwind_entry_is_a_labelled_window(build, tmp_path):
    program = snippet.program(build, "nop; vpaddd %ymm1, %ymm2, %ymm3", flags=["-s", "-fno-asynchronous-unwind-tables"])
    report = snippet.explained(crash.under_qemu(program, tmp_path, cpu="Nehalem"))
    usage = report["vector_usage"]
    assert (usage["bounds"], usage["start"], usage["instructions"]) == ("window", report["instruction"]["address"], 2)


def test_data_that_the_code_jumps_over_does_not_hide_the_fault(build, tmp_path):
    program = snippet.program(build, "jmp 1f; .byte 0x48, 0xb8; 1: nop; vpaddd %ymm1, %ymm2, %ymm3; .skip 8, 0x90")
    report = snippet.explained(crash.under_qemu(program, tmp_path, cpu="Nehalem"))
    assert (report["missing"], report["vector_usage"]["missing"]) == (["avx2"], ["avx2"])
