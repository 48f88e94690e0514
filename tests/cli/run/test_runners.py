"""Real test runners with several workers that crash end as they do alone, and each crash is reported once."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import process, tools
from tests.support.cli import gdbext
from tests.support.installing import write

pytestmark = pytest.mark.native_x86

FAULT = "import ctypes\ndef fault(_=0):\n    ctypes.CDLL('./libcalled.so').fault()\n"
XDIST = [sys.executable, "-m", "pytest", "-q", "-n2", "-pno:cacheprovider"]
SUITE = f"""import pytest
{FAULT}
@pytest.mark.parametrize("number", range(7))
def test_sum(number):
    if number % 2:
        fault()
"""
WORKERS = f"""import multiprocessing
{FAULT}
workers = [multiprocessing.get_context("fork").Process(target=fault) for _ in range(4)]
for step in ("start", "join"):
    [getattr(worker, step)() for worker in workers]
print([worker.exitcode for worker in workers])
"""
GO_PACKAGE = {
    "sum_test.go": 'package sum\nimport "testing"\nfunc TestSum(t *testing.T) { fault() }\n',
    "sum.go": "package sum\nfunc fault()\n",
    "fault.s": "TEXT ·fault(SB),4,$0\n\tVEXP2PS Z1, Z0\n\tRET\n",
}
RUST_TESTS = """mod sums {
    #[test] fn adds_small_numbers() {}
    #[test] fn adds_small_vectors() { unsafe { std::arch::asm!("ud2") } }
}"""


@pytest.fixture(autouse=True)
def project(build, tmp_path, monkeypatch):
    tools.require("gdb")
    monkeypatch.chdir(tmp_path)
    shutil.copy(build.library("faults_when_called.c", name="libcalled.so"), tmp_path)
    shutil.copy(build.program("sigill_handlers.c"), "crashes")


def who_died(*command, outcome, **options):
    """`outcome` is a pattern for the parts of the output that do not vary from run to run."""
    alone = process.run(*command, **options)
    watched = gdbext("run", "--json", "-o", "reports", "--", *command, **options)
    found = [(result.status, sorted(re.findall(outcome, result.output))) for result in (alone, watched)]
    assert found[0] == found[1] and found[0][1]
    reports = [json.loads(line) for line in Path("reports").read_text().splitlines()]
    Path("reports").unlink()
    assert len({report["process"]["pid"] for report in reports}) == len(reports)
    return [report["process"] for report in reports]


def test_pytest_xdist():
    Path("test_sums.py").write_text(SUITE)
    died = who_died(*XDIST, outcome=r"FAILED \S+|\d failed, \d passed")
    assert sorted(worker["test"] for worker in died) == [f"test_sums.py::test_sum[{n}]" for n in (1, 3, 5)]


def test_multiprocessing():
    Path("workers.py").write_text(WORKERS)
    died = who_died(sys.executable, "workers.py", outcome=r"\[-4.*", env={"PYTEST_CURRENT_TEST": None})
    assert [(worker["command"], worker["test"]) for worker in died] == [(f"{sys.executable} workers.py", None)] * 4


def test_repeats_of_a_fault_fold_into_one_report():
    script = "./crashes raise & ./crashes unhandled --token=hunter2 & wait; " + f'{sys.executable} -c "{FAULT}fault()"'
    text = gdbext("run", "sh", "-c", script, env={"PYTEST_CURRENT_TEST": None}).stderr
    assert text.count("SIGILL: crashes") == text.count("SIGILL: libcalled.so") == 1
    closing = text.partition("2 processes died of the fault in fault in crashes:")[2]
    assert sorted(re.findall(r"pid \d+ +(.*)", closing)) == ["./crashes raise", "./crashes unhandled --token=***"]


def test_make():
    Path("Makefile").write_text("all: raise abort exit\nraise abort exit:\n\t./crashes $@\n")
    died = who_died(tools.require("make"), "-j3", "-k", outcome=r"\*\*\*.*")
    assert sorted(job["command"] for job in died) == ["./crashes abort", "./crashes exit", "./crashes raise"]


@pytest.mark.wide
def test_ctest():
    Path("CTestTestfile.cmake").write_text("".join(f"add_test({way} ./crashes {way})\n" for way in ("raise", "return")))
    died = who_died(tools.require("ctest"), "-j2", outcome=r"\d - \w+ \(\w+\)")
    assert sorted(test["command"].split()[-1] for test in died) == ["raise", "return"]


@pytest.mark.wide
def test_go_test(tmp_path):
    files = {f"{folder}/{name}": text for folder in "ab" for name, text in GO_PACKAGE.items()}
    write(tmp_path / "go", {"go.mod": "module sums\n", **files})
    command = ("sh", "-c", f"cd go && {tools.require('go')} test -vet=off ./...")
    died = who_died(*command, outcome=r"FAIL\tsums/\w")
    assert sorted(Path(test["command"].split()[0]).name for test in died) == ["a.test", "b.test"]


@pytest.mark.parametrize("profile", ["dev", "release"])
def test_cargo_test(tmp_path, profile):
    manifest = '[package]\nname = "sums"\nversion = "1.0.0"\nedition = "2018"\n'
    write(tmp_path, {"Cargo.toml": manifest, "tests/a.rs": RUST_TESTS, "tests/b.rs": RUST_TESTS})
    command = (tools.require("cargo"), "test", "--no-fail-fast", "--profile", profile, "--", "--test-threads=2")
    env = {"PYTEST_CURRENT_TEST": None, "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", Path.home() / ".rustup")}
    died = who_died(*command, outcome=r"signal: \d+", env=env)
    assert [(test["test"], test["thread_name"]) for test in died] == [("sums::adds_small_vectors",) * 2] * 2
