"""Output files, statuses, settings, help and completion."""

import json

import pytest

from tests.support import gdb
from tests.support.in_gdb import STATUS, assert_explains_exponentiate, error_lines


def test_reports_are_appended_to_the_output_file_and_not_printed(faulty_core, any_gdb, tmp_path):
    (tmp_path / "my reports").write_text("{}\n")
    commands = ["explain-sigill --json -o 'my reports'", 'vector-usage --json -o "my reports"']
    result = gdb.batch(f"cd {tmp_path}", *commands, core=faulty_core, gdb=any_gdb)
    kept, report, usage = map(json.loads, (tmp_path / "my reports").read_text().splitlines())
    assert (kept, usage["function"], result.json_lines) == ({}, "exponentiate", [])
    assert_explains_exponentiate(report)


@pytest.mark.parametrize(("arguments", "status"), [("", 0), ("main", 1), ("--no-such-option", 2)])
def test_gdb_can_quit_with_the_status(faulty_core, any_gdb, arguments, status):
    result = gdb.batch(f"explain-sigill {arguments}", "quit $gdbext_status", core=faulty_core, gdb=any_gdb)
    assert result.status == status


def test_markdown_has_the_instruction_as_code(faulty_core):
    assert "`vexp2ps %zmm1,%zmm0" in gdb.batch("explain-sigill --markdown", core=faulty_core).stdout


def test_the_cpu_setting_is_a_default_for_the_option(faulty, any_gdb):
    explain = "explain-sigill --json exponentiate"
    commands = ["set gdbext cpu knl", explain, f"{explain} --cpu zen3", "set gdbext cpu", explain]
    verdicts = [report["verdict"] for report in gdb.batch(*commands, program=faulty, gdb=any_gdb).json_lines]
    assert verdicts == ["no-fault", "missing-extension", "needs-extension"]


def test_a_wrong_cpu_name_leaves_the_setting_as_it_was(any_gdb):
    commands = ["show gdbext cpu", "set gdbext cpu zen3", "set gdbext cpu zen33", "show gdbext"]
    result = gdb.batch(*commands, gdb=any_gdb)
    judged = [line for line in result.stdout.splitlines() if "CPU" in line]
    assert judged == ["gdbext judges the CPU that crashed.", "gdbext judges the CPU zen3."]
    assert ["zen33" in line for line in error_lines(result)] == [True]


@pytest.mark.parametrize("command", ["explain-sigill", "vector-usage"])
def test_help_names_every_option(command, any_gdb):
    result = gdb.batch(f"complete {command} --", f"help {command}", f"{command} --help", STATUS, gdb=any_gdb)
    offered, _, rest = result.stdout.partition(f"\nUsage: {command}")
    in_gdb, _, from_parser = rest.partition(f"usage: {command}")
    options = {line.split()[1] for line in offered.splitlines() if line.startswith(command)}
    assert {"--cpu", "--json"} <= options
    assert [option for option in options - {"--help", "--output"} if option not in in_gdb] == []
    assert [option for option in options if option not in from_parser] == []
    assert from_parser.endswith("status=0\n")


COMPLETIONS = {
    "explain-sig": "explain-sigill",
    "explain-sigill --j": "explain-sigill --json",
    "vector-usage --json --val": "vector-usage --json --values",
    "explain-sigill --cpu broadw": "explain-sigill --cpu broadwell",
    "explain-sigill --cpu epyc-mi": "explain-sigill --cpu epyc-milan",
    "explain-sigill --cpu  alder-lake-": "explain-sigill --cpu  alder-lake-n",
    "explain-sigill --cpu=epyc-mi": "explain-sigill --cpu=epyc-milan",
    "vector-usage exponen": "vector-usage exponentiate",
    "vector-usage --values exponen": "vector-usage --values exponentiate",
    "explain-sigill -o repo": "explain-sigill -o report.txt",
    "explain-sigill --cpu ./rep": "explain-sigill --cpu ./report.txt",
    "set gdbext c": "set gdbext cpu",
}


def test_completion_offers_options_cpus_symbols_and_files(faulty, any_gdb, tmp_path):
    (tmp_path / "report.txt").touch()
    result = gdb.batch(*(f"complete {typed}" for typed in COMPLETIONS), program=faulty, gdb=any_gdb, cwd=tmp_path)
    assert result.stdout.splitlines() == list(COMPLETIONS.values())
