import sys
from importlib.util import find_spec

import pytest

from gdbext import api
from tests.support import cli, process

EXACT = find_spec("iced_x86") is not None  # it has no wheel for Linux on Arm
VMOVDQU8 = "62f17f287f8018000000"


@pytest.mark.parametrize(
    "arguments",
    [
        [VMOVDQU8],
        ["0x" + VMOVDQU8.upper()],
        ["62", "f1", "7f", "28", "7f", "80", "18", "00", "00", "00"],
        ["0x62, 0xf1, 0x7f, 0x28, 0x7f, 0x80, 0x18, 0x0, 0x0, 0x0, 0xc3"],
        [r"\x62\xf1\x7f\x28\x7f\x80\x18\x00\x00\x00"],
        ["Code: ef c0 <62> f1 7f 28 7f 80 18 00 00 00 c5"],
    ],
)
def test_bytes_are_read_as_tools_print_them(arguments):
    answer = cli.gdbext("decode", "--json", *arguments).check().json
    assert (answer["bytes"], answer["needs"], answer["exact"]) == (VMOVDQU8, ["avx512bw", "avx512vl"], EXACT)
    assert "missing" not in answer


def test_a_cpu_marks_what_is_missing():
    assert cli.gdbext("decode", "--cpu", "sandybridge", "c5edfed9", "90").stdout.splitlines() == [
        "c5edfed9  vpaddd %ymm1,%ymm2,%ymm3  needs avx2 (missing)" + ("" if EXACT else " (inferred)"),
        "90  nop  needs " + ("no extension" if EXACT else "none that is known (inferred)"),
    ]


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_every_line_of_input_gets_one_line_of_output(form):
    result = cli.gdbext("decode", *form, "-", input="90\r\n\nnot hex\n06\n62\n0f0b")
    assert (result.status, len(result.stdout.splitlines())) == (2, 6)


def test_an_unsupported_architecture_gets_one_line():
    result = cli.gdbext("decode", "--arch", "vax", "90")
    assert (result.status, len(result.output.splitlines())) == (2, 1)


def test_the_api_gives_what_the_command_prints():
    decoded = api.decode(bytes.fromhex(VMOVDQU8), "x86_64", cpu="zen3")
    assert decoded.missing == ("avx512bw", "avx512vl")
    assert api.to_dict(decoded) == cli.gdbext("decode", "--json", "--cpu", "zen3", VMOVDQU8).json


@pytest.mark.parametrize(
    ("arch", "listed", "needs"),
    [("aarch64", "0xb8e00022", "atomics"), ("thumb", "fb93 f0f0", "idivt"), ("riscv64", "0x60251513", "zbb")],
)
def test_words_are_read_as_objdump_prints_them(arch, listed, needs):
    assert needs in cli.gdbext("decode", "--json", "--arch", arch, listed).json["needs"]


def test_bare_digits_that_may_be_a_word_get_a_hint():
    assert "write 0x60251513: cpop" in cli.gdbext("decode", "--arch", "riscv64", "60251513").stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$0" -m gdbext decode c5edfed9 >/dev/full', "No space left on device"),
        ('"$0" -m gdbext decode - </dev/zero', "over the limit of 64 KB"),
        ('ulimit -v 250000; "$0" -m gdbext explain "$1"', "not enough memory"),
    ],
    ids=["full", "endless", "memory"],
)
def test_a_limit_gets_one_line_that_names_it(script, cause, tmp_path):
    with (tmp_path / "saved").open("wb") as file:
        file.write(b'{"schema": 1, "input": "", "error": ""}\n' * 100)
        file.truncate(150 << 20)
    result = process.run("bash", "-c", script, sys.executable, tmp_path / "saved")
    assert (result.status, result.stderr.count("\n"), cause in result.stderr) == (2, 1, True), result.stderr
