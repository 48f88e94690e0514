import re
import subprocess
from pathlib import Path

import pytest

import gdbext.isa
from gdbext.cpu.features import catalogue, feature, level_needed
from tests.support.architectures import ARCHITECTURES

X86 = catalogue("x86_64")
GCC_BITS = {"-mbmi": "BMI", "-msahf": "LAHF_LM", "-mcx16": "CMPXCHG16B", "-mfxsr": "FXSAVE", "-m3dnowa": "3DNOWP"}


def test_rows_refer_to_earlier_rows_and_say_what_they_are():
    earlier = set()
    for row in X86.values():
        assert row.requires <= earlier and row.title and row.about, row
        assert {row.implied_by, row.comes_with} <= {None, *X86}
        earlier.add(row.name)


def test_cpuid_bits_agree_with_gccs_header():
    command = [ARCHITECTURES["x86_64"].tool("gcc"), "-include", "cpuid.h", "-dM", "-E", "-"]
    macros = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
    bits = {name.replace("_", ""): int(bit) for name, bit in re.findall(r"bit_(\w+) \(1u? << (\d+)\)", macros)}
    names = {
        row.name: re.sub(r"[-._]", "", GCC_BITS.get(row.compiler_flag, row.compiler_flag[2:].upper()))
        for row in X86.values()
        if row.compiler_flag and row.cpuid
    }
    expected = {name: bits[macro] for name, macro in names.items() if macro in bits}
    assert len(expected) > 60
    assert {name: X86[name].cpuid.bit for name in expected} == expected


def test_no_two_features_share_a_cpuid_bit():
    bits = [row.cpuid for row in X86.values() if row.cpuid and row.name != "avx10"]
    assert len(bits) == len(set(bits))


def test_every_flag_that_the_decoder_names_is_in_the_catalogue():
    iced = pytest.importorskip("iced_x86")
    from gdbext.isa.x86.codes import code_flags, constant_names

    # iced leaves the instructions of long-gone CPUs undecoded unless it is asked for them.
    infos = map(iced.OpCodeInfo, constant_names(iced.Code))
    codes = [info.code for info in infos if info.decoder_option == 0 and (info.mode32 or info.mode64)]
    codes.remove(iced.Code.POPW_CS)  # its byte has been an escape since the 80286, so it is never decoded
    flags = {flag for code in codes for bitness in (32, 64) for flag in code_flags(code, bitness)}
    for table in (Path(gdbext.isa.__file__).parent / "x86").glob("*.tsv"):
        rows = [line for line in table.read_text().splitlines() if line and line[0] != "#"]
        header = rows[0].split("\t")
        column, rows = (header.index("flags"), rows[1:]) if "flags" in header else (-1, rows)
        flags |= {flag for row in rows for flag in re.split(r"[+|]", row.split("\t")[column])}
    assert flags - {"-", ""} - X86.keys() == set()


@pytest.mark.parametrize(
    ("names", "level"),
    [([], "x86-64"), (["popcnt"], "x86-64-v2"), (["avx512vl", "avx"], "x86-64-v4"), (["avx", "aes"], None)],
)
def test_the_level_needed_is_the_lowest_that_has_everything(names, level):
    assert level_needed("x86_64", names) == level


def test_an_unknown_name_or_architecture_gets_a_minimal_row():
    assert feature("x86_64", "avx1024").title == feature("vax", "avx1024").family == "avx1024"
    assert level_needed("vax", []) is None
