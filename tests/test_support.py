"""Each way of crashing a program gives what plain gdb recognises as that crash."""

import pytest

from tests.support import crash, gdb, remote, tools

X86 = ["x86_64", "i386"]


def assert_sigill_in(function, *commands, **target):
    output = gdb.batch(*commands, "backtrace 1", load=False, **target).output
    assert "SIGILL" in output
    assert f" {function} (" in output


def test_the_example_dies_in_its_librarys_constructor(example_core):
    assert_sigill_in("frob_init", core=example_core)
    assert list(example_core.path.parent.iterdir()) == [example_core.path]


@pytest.mark.native_x86
@pytest.mark.parametrize("arch", X86)
@pytest.mark.parametrize("dump", [crash.natively, crash.by_gcore])
def test_a_native_crash_leaves_a_core(build, tmp_path, dump, arch):
    assert_sigill_in("exponentiate", core=dump(build.program("avx512er.c", arch), tmp_path))


@pytest.mark.parametrize("arch", X86)
def test_qemus_stub_stops_at_the_fault(build, arch):
    program = build.program("avx512er.c", arch)
    with remote.qemu_stub(program, cpu="Nehalem") as connect:
        assert_sigill_in("exponentiate", connect, "continue", program=program)


@pytest.mark.native_x86
def test_gdbserver_stops_at_the_fault(build):
    program = build.program("avx512er.c")
    with remote.gdbserver(program) as connect:
        assert_sigill_in("exponentiate", connect, "continue", program=program, before=["set sysroot /"])


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_tool_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="no-such-tool"):
        tools.require("no-such-tool")
