import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext import api
from tests.support import cli, crash, snippet

KEYS = "schema input verdict summary arch instruction missing unknown cpu location vector_usage cuda advice warnings"


@pytest.mark.parametrize(("cpu", "name"), [("Broadwell", "Intel Broadwell"), ("EPYC-Milan", "AMD Zen 3")])
def test_the_example_lacks_avx512bw_and_avx512vl(build, tmp_path, cpu, name):
    report = snippet.explained(crash.under_qemu(build.example(), tmp_path, cpu=cpu))
    assert set(report) >= set(KEYS.split())
    assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx512bw", "avx512vl"])
    assert report["instruction"]["text"] == "vmovdqu8 %ymm0,0x18(%rax)"
    assert (report["cpu"]["name"], report["cpu"]["level"]) == (name, "x86-64-v3")
    assert report["location"]["function"] == "frob_init"
    assert report["location"]["source_file"].endswith("frob.c")


def test_the_text_answers_first_and_fits_a_screen(example_core):
    lines = cli.gdbext("explain", example_core).check().stdout.splitlines()
    assert lines[0] == "SIGILL: libfrob.so uses AVX-512, and this CPU does not have it."
    assert len(lines) <= 30
    assert all(len(line) <= 100 for line in lines if "/" not in line)


def test_the_api_gives_what_the_command_prints(example_core):
    report = api.explain(example_core)
    assert report.verdict == api.Verdict.MISSING_EXTENSION == "missing-extension"
    assert api.to_dict(report) == snippet.explained(example_core)


def test_another_signal_is_no_fault_in_one_line(build, tmp_path):
    result = cli.gdbext("explain", crash.under_qemu(snippet.program(build, "movl $0, 0"), tmp_path, cpu="max"))
    assert result.status == 1
    assert "SIGSEGV" in result.stdout
    assert len(result.stdout.splitlines()) == 1


def test_a_bad_input_does_not_stop_the_rest(example_core, tmp_path):
    result = cli.gdbext("explain", "--json", tmp_path / "absent", example_core)
    first, second = result.json_lines
    assert (result.status, list(first), second["verdict"]) == (2, ["schema", "input", "error"], "missing-extension")


def test_the_output_file_is_appended_to(example_core, tmp_path):
    for _ in range(2):
        assert not cli.gdbext("explain", "--json", "-o", tmp_path / "out", example_core).check().output
    assert [json.loads(line)["schema"] for line in (tmp_path / "out").read_text().splitlines()] == [1, 1]


def test_a_core_is_never_appended_to(example_core, tmp_path):
    victim = shutil.copy(example_core, tmp_path / "core")
    assert cli.gdbext("explain", "-o", victim, example_core).status == 2
    assert victim.read_bytes() == example_core.path.read_bytes()


@pytest.mark.parametrize("kind", ["absent", "fifo", "program", "header only", "unknown cpu", "unknown flag"])
def test_bad_input_gets_one_line(example_core, tmp_path, kind):
    path = tmp_path / "input"
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "program":
        shutil.copy(example_core.program, path)
    elif kind == "header only":
        path.write_bytes(example_core.path.read_bytes()[:100])
    arguments = {"unknown cpu": ["--cpu", "brodwell", example_core], "unknown flag": ["--jsn", path]}.get(kind, [path])
    result = cli.gdbext("explain", *arguments)
    assert (result.status, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "bug" not in result.stderr


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(4, 2400), st.integers(0, 255)), max_size=12), st.integers(1, 100))
def test_a_damaged_core_gives_a_report_or_a_clear_error(example_core, tmp_path_factory, changes, percent):
    data = bytearray(example_core.path.read_bytes()[: percent * 6000])
    for offset, value in changes:
        data[offset] = value
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data)
    try:
        assert api.explain(path).summary
    except api.GdbextError as error:
        assert error.next_step
