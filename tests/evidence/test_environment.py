"""The environment is that of the process that crashed."""

import sys
from contextlib import nullcontext

import pytest

from gdbext.elf.core import CoreFile
from gdbext.elf.file import ElfFile
from gdbext.evidence.code.program import Program
from gdbext.evidence.environment import environment_of
from gdbext.evidence.targets.core import CoreTarget
from tests.support import crash, gdb, remote, tools

SOURCE = "changes_environment.c"
START = {"args": ["FIRST=argument", "SECOND=argument"], "env": {"CHANGED": "old", "LONG": "x" * 70_000}}
NATIVE = pytest.mark.native_x86


def under_qemu(program, folder, **options):
    return crash.under_qemu(program, folder, cpu="max", **options)


def environment(core):
    found = environment_of(Program(CoreTarget(CoreFile(ElfFile(str(core))), str(core))))
    assert not {"FIRST", "SECOND"} & set(found)
    return found


def picked(found):
    return found.get("ADDED"), found.get("CHANGED"), len(found.get("LONG", ""))


@pytest.mark.parametrize(
    "dump", [under_qemu, *(pytest.param(d, marks=NATIVE) for d in (crash.natively, crash.by_gcore))]
)
@pytest.mark.parametrize("flags", [[], ["-DNAMES_ENVIRON", "-no-pie", "-fno-pie", "-s"], ["-static"]], ids=str)
def test_what_the_program_set_counts(build, tmp_path, dump, flags):
    assert picked(environment(dump(build.program(SOURCE, flags=flags), tmp_path, **START))) == ("a=b", "new", 70_000)


def test_a_32_bit_process_is_read(build, tmp_path):
    assert picked(environment(under_qemu(build.program(SOURCE, "i386"), tmp_path, **START))) == ("a=b", "new", 70_000)


@NATIVE
@pytest.mark.parametrize("flags", [[], ["-DNAMES_ENVIRON"], ["-static"]], ids=str)
def test_musl_is_read(build, tmp_path, flags):
    program = build.program(SOURCE, flags=flags, compiler=tools.require("musl-gcc"))
    assert picked(environment(crash.natively(program, tmp_path, **START))) == ("a=b", "new", 70_000)


@pytest.mark.parametrize("dump", [under_qemu, pytest.param(crash.natively, marks=NATIVE)])
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize(("change", "value"), [("-DKEEPS", "old"), ("-DREMOVES", None)])
def test_without_symbols_the_stack_serves(build, tmp_path, dump, arch, change, value):
    program = build.program(SOURCE, arch, flags=["-static", "-s", change])
    assert picked(environment(dump(program, tmp_path, **START))) == (None, value, 70_000)


@NATIVE
def test_arguments_are_not_taken_for_an_empty_environment(build, tmp_path):
    program = build.program(SOURCE, flags=["-static", "-s", "-DREMOVES"])
    assert environment(crash.by_kernel("env", tmp_path, args=["-i", program, *START["args"]])) == {}


def test_a_cleared_environment_is_empty(build, tmp_path):
    assert environment(under_qemu(build.program(SOURCE, flags=["-DCLEARS"]), tmp_path, **START)) == {}


# No command prints the environment, so this engine's `explain-sigill` does.
ENGINE = f"""#!{sys.executable}
import json, sys
from gdbext.cli.gdb import engine, explain_sigill
from gdbext.evidence.environment import environment_of
from gdbext.evidence.code.program import Program
explain_sigill.run = lambda _, out, gdb: out.write(json.dumps(environment_of(Program(gdb.target()))) + "\\n") or 0
sys.exit(engine.serve(sys.argv[-2:]))
"""


@pytest.mark.parametrize("flags", [[], ["-static", "-s", "-DKEEPS"]], ids=str)
@pytest.mark.parametrize("how", ["qemu", pytest.param("gdbserver", marks=NATIVE), pytest.param("run", marks=NATIVE)])
def test_a_live_process_gives_its_own_and_not_gdbs(build, tmp_path, how, flags):
    program, engine = build.program(SOURCE, flags=flags), tmp_path / "python"
    engine.write_text(ENGINE)
    engine.chmod(0o755)
    server = f"target remote | env CHANGED=old {tools.require('gdbserver')} --once - {program}"
    stub = remote.qemu_stub(program, cpu="max", env={"CHANGED": "old"})
    with stub if how == "qemu" else nullcontext(server if how == "gdbserver" else "starti") as start:
        commands = ["set environment CHANGED=old", start, "continue", "explain-sigill"]
        found = gdb.batch(*commands, program=program, env={"GDBEXT_PYTHON": engine, "CHANGED": "gdb's"}).json
    assert picked(found) == ((None, "old", 0) if flags else ("a=b", "new", 0))
