"""`isa-scan`: the loaded files, against the CPU that crashed."""

import pytest

from tests.support import crash, gdb
from tests.support.scanning import verdicts


def test_a_core_is_judged_for_its_own_cpu(example_core):
    result = gdb.batch("isa-scan --json", "quit $gdbext_status", core=example_core)
    report = result.json
    assert (result.status, report["cpu"]["name"], report["cpu"]["source"]) == (1, "Intel Broadwell", "glibc")
    assert verdicts(report) == {
        "app": "runs",
        "libfrob.so": "faults",
        "libc.so.6": "runs",
        "ld-linux-x86-64.so.2": "runs",
    }


def test_one_library_and_another_cpu(example_core):
    result = gdb.batch("isa-scan --json --cpu x86-64-v4 frob", "quit $gdbext_status", core=example_core)
    assert (result.status, verdicts(result.json)) == (0, {"libfrob.so": "runs"})


def test_a_library_that_is_not_loaded_gets_one_line(example_core):
    result = gdb.batch("isa-scan libabsent", "quit $gdbext_status", core=example_core)
    assert (result.status, "no file that is loaded has 'libabsent'" in result.stderr) == (2, True)


def test_a_file_that_has_changed_since_is_not_judged(build, tmp_path):
    program = build.example().copy_to(tmp_path)
    core = crash.under_qemu(program, tmp_path, cpu="Broadwell")
    (tmp_path / "libfrob.so").unlink()
    report = gdb.batch("isa-scan --json frob", core=core).json
    assert (report["verdict"], "libfrob.so is missing" in report["warnings"][0]) == ("unsure", True)


def test_a_program_that_has_not_been_run(build):
    report = gdb.batch(
        "isa-scan --json --cpu nehalem", program=build.program("dispatch.c", flags=["-DCONSTRUCTOR", "-Dwork=main"])
    ).json
    assert report["verdict"] == "faults"


@pytest.mark.native_x86
def test_a_live_process(build):
    report = gdb.batch(
        "break main", "run", "isa-scan --json", program=build.program("dispatch.c", flags=["-DCPUID", "-Dwork=main"])
    ).json
    assert (report["verdict"], verdicts(report)["libc.so.6"]) == ("runs", "runs")


def test_the_file_that_crashed_faults_even_where_a_test_stands_before_the_instruction(build, tmp_path):
    source = """char *getenv(const char *);
        int main(void) {
          if (__builtin_cpu_supports("avx2") || getenv("FORCE")) __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }"""
    core = crash.under_qemu(build.program(build.source(source)), tmp_path, cpu="Nehalem", env={"FORCE": "1"})
    result = gdb.batch("isa-scan --json program", "isa-scan --json --cpu haswell program", "isa-scan", core=core)
    crashed, elsewhere = result.json_lines
    assert (crashed["verdict"], crashed["files"][0]["reason"], elsewhere["verdict"]) == ("faults", "crashed", "runs")
    assert "program has faulted" in result.stdout
    assert "\n  needs " not in result.stdout
