"""`set gdbext auto-explain`: a short verdict at a SIGILL or a CUDA error, and silence otherwise."""

import pytest

from tests.support import crash, cuda, gdb, process

HINT = "`explain-sigill` has"
native = pytest.mark.native_x86


@pytest.fixture(scope="module")
def handlers(build):
    return build.program("sigill_handlers.c", flags=["-gdwarf-4"])


def typed(*lines, options=(), **arguments):
    """An interactive session."""
    return process.run(*gdb.command_line(batch=False, **arguments), *options, input="\n".join([*lines, ""]))


@native
def test_a_fault_is_explained_once_a_run_though_its_handler_raises_it_again(any_gdb, handlers):
    commands = ("run raise", "continue", "continue", "run raise", "print $gdbext_status")
    result = gdb.batch(*commands, program=handlers, gdb=any_gdb)
    assert result.stdout.count("received signal SIGILL") == 3
    assert result.stdout.count(HINT) == result.stdout.count("AVX-512ER (missing)") == 2
    assert "$1 = void" in result.stdout


@native
def test_the_verdict_follows_what_a_later_extension_shows_at_a_stop(any_gdb, handlers):
    """GEF clears the screen in such a handler."""
    clears = "python gdb.events.stop.connect(lambda event: gdb.write('cleared\\n'))"
    shown = gdb.batch(clears, "run raise", "run raise", program=handlers, gdb=any_gdb).stdout
    assert [screen.count(HINT) for screen in shown.split("cleared\n")] == [0, 1, 1]


@native
def test_it_can_be_turned_off(any_gdb, handlers):
    result = gdb.batch(
        "show gdbext", "set gdbext auto-explain off", "show gdbext", "run", program=handlers, gdb=any_gdb
    )
    assert "asked is on." in result.stdout and "asked is off." in result.stdout
    assert "SIGILL," in result.stdout and HINT not in result.output


def test_a_core_is_explained_each_time_it_is_opened_at_a_prompt(any_gdb, faulty_core):
    assert typed("bt", "up", core=faulty_core, gdb=any_gdb).stdout.count(HINT) == 1
    assert typed(f"core-file {faulty_core}", "bt", core=faulty_core, gdb=any_gdb).stdout.count(HINT) == 2


def test_batch_mode_says_nothing_of_a_core(any_gdb, faulty_core):
    assert HINT not in gdb.batch("bt", core=faulty_core, gdb=any_gdb).output


@pytest.mark.wide
def test_a_cuda_abort_leads_to_explain_cuda_once_live_and_in_a_core(build, tmp_path):
    program = build.program("cuda_sticky.cc", flags=cuda.toolkit().driver_flags, compiler="g++")
    live = gdb.batch("run handler", "continue", program=program).stdout
    assert live.count("received signal SIGABRT") == 2
    for text in (live, typed("bt", core=crash.natively(program, tmp_path)).stdout):
        assert text.count("`explain-cuda` has") == text.count("CUDA error 700") == 1


@native
@pytest.mark.parametrize("statement", ["return *(volatile int *)0", "__builtin_abort()"])
def test_other_signals_and_their_cores_pass_silently(build, tmp_path, statement):
    program = build.program(build.source(f"int main(void) {{ {statement}; }}"))
    core = crash.natively(program, tmp_path)
    assert typed(core=core) == typed(core=core, load=False)
    assert gdb.batch("run", program=program) == gdb.batch("run", program=program, load=False)


@native
def test_a_missing_engine_is_mentioned_once(handlers):
    result = gdb.batch("run probe", "continue", "continue", program=handlers, env={"GDBEXT_PYTHON": "/no/python"})
    assert result.output.count("GDBEXT_PYTHON") == 1


@native
def test_under_mi_the_verdict_is_a_stream_record(any_gdb, handlers):
    lines = typed("-exec-run", program=handlers, gdb=any_gdb, options=["-i=mi"]).stdout.splitlines()
    assert [line[0] for line in lines if HINT in line] == ["~"]
    assert any(line.startswith("*stopped") and "SIGILL" in line for line in lines)
