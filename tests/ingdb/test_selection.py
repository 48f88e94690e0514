"""The commands find the fault whatever the user has selected, and leave gdb as it was."""

import pytest

from tests.support import crash, gdb, remote
from tests.support.in_gdb import assert_explains_exponentiate
from tests.support.paths import LOAD_PY

EXPLAIN = "explain-sigill --json"
OTHER_THREAD = "python next(t for t in gdb.selected_inferior().threads() if t != gdb.selected_thread()).switch()"
SNAPSHOT = (
    "echo <<<\\n",
    "thread",
    "frame",
    "output $_",
    "output $__",
    "show values",
    "info display",
    "show language",
    "show print",
    "show width",
    "show height",
    "show disassembly-flavor",
    "python import sys; print(sys.path)",
    "echo >>>\\n",
)


@pytest.fixture(scope="module")
def threaded(build):
    return build.program("worker_faults.c", flags=["-pthread", "-gdwarf-4"])


@pytest.fixture(params=["core", *(pytest.param(kind, marks=pytest.mark.native_x86) for kind in ("live", "gdbserver"))])
def at_the_fault(request, threaded, any_gdb, tmp_path):
    """Runs commands in a gdb that has the crash before it."""

    def run(*commands, **options):
        options.update(program=threaded, gdb=any_gdb)
        if request.param == "live":
            return gdb.batch("run", *commands, **options)
        if request.param == "core":
            return gdb.batch(*commands, core=crash.under_qemu(threaded, tmp_path, cpu="Broadwell"), **options)
        with remote.gdbserver(threaded) as connect:
            return gdb.batch(connect, "continue", *commands, **options)

    return run


def test_the_selected_frame_and_thread_neither_matter_nor_change(at_the_fault):
    commands = (EXPLAIN, "vector-usage --json --values")
    setup = ("print 42", "x/2x $sp", "up")
    switch = (OTHER_THREAD, "frame")  # gdb reports a missing source file only the first time
    result = at_the_fault(*setup, *SNAPSHOT, *commands, *SNAPSHOT, *switch, *SNAPSHOT, *commands, *SNAPSHOT)
    after_up, usage_after_up, elsewhere, usage_elsewhere = result.json_lines
    assert_explains_exponentiate(after_up)
    assert elsewhere == after_up
    assert usage_after_up["function"] == "exponentiate"
    assert usage_elsewhere == usage_after_up
    first, second, third, fourth = (part.partition(">>>")[0] for part in result.stdout.split("<<<")[1:])
    assert "#1 " in first and "$1 = 42" in first
    assert first == second != third == fourth


def test_gdbext_may_be_sourced_after_the_stop(at_the_fault):
    result = at_the_fault(OTHER_THREAD, f"source {LOAD_PY}", EXPLAIN, load=False)
    assert_explains_exponentiate(result.json)


@pytest.mark.parametrize("sourced_first", [True, False])
def test_the_faulting_thread_is_found_through_qemus_stub_which_has_no_siginfo(threaded, sourced_first):
    with remote.qemu_stub(threaded, cpu="Broadwell") as connect:
        commands = (connect, "continue", "thread 1", f"source {LOAD_PY}", EXPLAIN)
        assert_explains_exponentiate(gdb.batch(*commands, program=threaded, load=sourced_first).json)


@pytest.mark.native_x86
def test_an_earlier_runs_fault_is_forgotten(faulty, any_gdb):
    report = gdb.batch("run", "break main", "run", EXPLAIN, program=faulty, gdb=any_gdb).json
    assert report["verdict"] == "no-fault"


@pytest.mark.native_x86
def test_a_breakpoint_on_the_instruction_does_not_hide_it(faulty, any_gdb):
    commands = ("set breakpoint always-inserted on", "run", "break *$pc", EXPLAIN)
    assert_explains_exponentiate(gdb.batch(*commands, program=faulty, gdb=any_gdb).json)


@pytest.mark.native_x86
def test_non_stop_mode_with_a_running_thread_selected(threaded):
    result = gdb.batch("set non-stop on", "run", "thread 1", EXPLAIN, "thread", program=threaded)
    assert_explains_exponentiate(result.json)
    assert "Current thread is 1 " in result.stdout


@pytest.mark.native_x86
def test_the_users_language_and_radix_do_not_matter(faulty):
    settings = ["language rust", "language fortran", "language ada", "radix 16"]
    commands = [command for setting in settings for command in (f"set {setting}", EXPLAIN)]
    plain, *changed = gdb.batch("run", EXPLAIN, *commands, program=faulty).json_lines
    assert changed == [plain] * len(settings)
