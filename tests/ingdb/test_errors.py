"""What cannot be explained gets one clear line, and never a traceback."""

import struct

import pytest

from tests.support import gdb, remote
from tests.support.architectures import ARCHITECTURES, Architecture
from tests.support.build import Binary
from tests.support.in_gdb import STATUS, error_lines


def assert_refused(result, *words):
    [line] = error_lines(result)
    assert all(word in line for word in words), line
    assert "status=2" in result.stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("explain-sigill", ["no process", "run"]),
        ("vector-usage", ["no frame", "vector-usage main"]),
        ("vector-usage --values main", ["no process"]),
        ("vector-usage no_such_function", ["no_such_function"]),
        ("vector-usage avx512er.c:9999", ["avx512er.c:9999"]),
        ("explain-sigill --cpu broadwel main", ["broadwel", "broadwell"]),
        ("explain-sigill 'main", ["quot"]),
        ("explain-sigill main -o /no/such/folder/report", ["/no/such/folder/report"]),
    ],
)
def test_with_a_program_that_is_not_running(faulty, any_gdb, command, words):
    assert_refused(gdb.batch(command, STATUS, program=faulty, gdb=any_gdb), *words)


def test_with_a_program_rebuilt_since_gdb_read_it(build, faulty, any_gdb, tmp_path):
    program = faulty.copy_to(tmp_path)
    rebuild = f"shell rm {program} && cp {build.program('known_values.c')} {program}"
    result = gdb.batch(rebuild, "vector-usage exponentiate", STATUS, program=program, gdb=any_gdb)
    assert_refused(result, "has changed", "`file`")


def test_with_no_program(any_gdb):
    assert_refused(gdb.batch("vector-usage main", STATUS, gdb=any_gdb), "no program", "file PROGRAM")


@pytest.mark.native_x86
def test_while_the_program_runs(build, any_gdb):
    program = build.program(build.source("#include <unistd.h>\nint main(void) { pause(); }"))
    result = gdb.batch("start", "continue &", "explain-sigill", STATUS, program=program, gdb=any_gdb)
    assert_refused(result, "running", "interrupt")


@pytest.mark.native_x86
def test_after_the_signal_has_killed_the_program(faulty):
    assert_refused(gdb.batch("run", "continue", "explain-sigill", STATUS, program=faulty), "no process")


@pytest.mark.native_x86
@pytest.mark.parametrize("command", ["explain-sigill", "vector-usage"])
def test_with_unreadable_memory(faulty, any_gdb, command):
    result = gdb.batch("run", f"{command} 0x10", STATUS, program=faulty, gdb=any_gdb)
    assert_refused(result, "cannot read memory at 0x10")


@pytest.mark.native_x86
@pytest.mark.parametrize("statement", ["*(volatile int *)0 = 0", "((void (*volatile)(void))0)()"])
def test_another_signal_is_named_and_is_no_fault(build, any_gdb, statement):
    program = build.program(build.source(f"int main(void) {{ {statement}; }}"), flags=["-O0"])
    result = gdb.batch("run", "explain-sigill --json", STATUS, program=program, gdb=any_gdb)
    assert (result.json["verdict"], error_lines(result)) == ("no-fault", [])
    assert "SIGSEGV" in result.json["summary"]
    assert "status=1" in result.stdout


@pytest.fixture
def s390x_program(tmp_path):
    """An ELF header, one loadable segment, and zeros, which are no instruction on s390x."""
    header, segment = struct.Struct(">16sHHIQQQIHHHHHH"), struct.Struct(">IIQQQQQQ")
    base, code_at, em_s390 = 0x1000000, header.size + segment.size, 22
    path = tmp_path / "s390x"
    path.write_bytes(
        header.pack(b"\x7fELF\2\2\1", 2, em_s390, 1, base + code_at, header.size, 0, 0, 64, segment.size, 1, 0, 0, 0)
        + segment.pack(1, 5, 0, base, base, code_at + 16, code_at + 16, 4096)
        + bytes(16)
    )
    path.chmod(0o755)
    return Binary(path, "s390x")


def test_an_unsupported_architecture_is_named(s390x_program, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "s390x", Architecture("s390x-linux-gnu", "qemu-s390x", ("s390x",)))
    commands = ["continue", "explain-sigill --json", "vector-usage", STATUS]
    with remote.qemu_stub(s390x_program, cpu="qemu") as connect:
        result = gdb.batch(connect, *commands, program=s390x_program)
    assert (result.json["verdict"], result.json["arch"]) == ("undetermined", "s390x")
    assert "s390x" in result.json["summary"]
    assert_refused(result, "s390x")
