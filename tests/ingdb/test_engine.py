"""Loading gdbext, and the life of the engine."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import gdb, process
from tests.support.in_gdb import STATUS, assert_no_traceback, engine_of, error_lines, is_alive, wait_for
from tests.support.paths import LOAD_PY, PACKAGE, ROOT

USAGE = "vector-usage --json exponentiate"


def test_sourcing_is_silent_and_leaves_no_names_behind(any_gdb):
    show = "python print(sys.path, sorted(set(globals()) - {'__file__', '__cached__'}))"
    result = gdb.batch("python import sys", show, f"source {LOAD_PY}", show, load=False, gdb=any_gdb)
    before, after = result.output.splitlines()
    assert before == after


def test_sourcing_twice_keeps_the_setting(faulty, any_gdb):
    result = gdb.batch("set gdbext cpu zen3", f"source {LOAD_PY}", USAGE, program=faulty, gdb=any_gdb)
    assert (result.json["missing"], error_lines(result)) == (["avx512er"], [])


@pytest.mark.parametrize("path", ["~/gdbext/gdbext/load.py", "gdbext/gdbext/load.py"])
def test_it_may_be_sourced_from_home_or_by_a_relative_path(faulty, any_gdb, home, path):
    (home / "gdbext").symlink_to(ROOT)
    result = gdb.batch(f"source {path}", "cd /", USAGE, program=faulty, gdb=any_gdb, load=False, cwd=home)
    assert result.json["function"] == "exponentiate"


def test_the_engine_ignores_the_current_folder_and_pythons_variables(faulty, tmp_path):
    for name in ("gdbext", "argparse", "json", "importlib", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the wrong place')")
    # Set from within, so that gdb's own Python starts as usual.
    variables = f"python import os; os.environ.update(PYTHONPATH='{tmp_path}', PYTHONHOME='{tmp_path}')"
    result = gdb.batch(variables, USAGE, program=faulty, cwd=tmp_path, env={"PYTHONPATH": None})
    assert result.json["function"] == "exponentiate"


def test_a_checkout_without_an_engine_says_how_to_install_it(any_gdb, tmp_path):
    shutil.copytree(PACKAGE / "ingdb", tmp_path / "gdbext" / "ingdb")
    shutil.copy(LOAD_PY, tmp_path / "gdbext")
    (tmp_path / "pyproject.toml").touch()
    commands = [f"source {tmp_path}/gdbext/load.py", "python import os; os.environ['PATH'] = ''", "explain-sigill"]
    result = gdb.batch(*commands, STATUS, gdb=any_gdb, load=False)
    [line] = error_lines(result)
    assert f"pip install -e {tmp_path}" in line
    assert "status=2" in result.stdout


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "GDBEXT_PYTHON"),
        ("#!/no/such/interpreter", "cannot start"),
        ("#!/bin/sh\necho first >&2; echo out of memory >&2; exit 1", "(out of memory)"),
    ],
    ids=["missing", "unstartable", "dying"],
)
def test_a_broken_engine_gets_one_line(any_gdb, tmp_path, script, words):
    python = tmp_path / "python"
    if script:
        python.write_text(script)
        python.chmod(0o755)
    result = gdb.batch("explain-sigill", STATUS, gdb=any_gdb, env={"GDBEXT_PYTHON": python})
    [line] = error_lines(result)
    assert words in line
    assert "status=2" in result.stdout


@contextmanager
def busy_gdb(program, debugger, folder):
    """A gdb and the id of its engine, which waits for ever to open a FIFO."""
    os.mkfifo(folder / "fifo")
    line = gdb.command_line(f"{USAGE} -o {folder}/fifo", USAGE, program=program, gdb=debugger)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line, env=process.environment(), text=True, **pipes) as running:
        try:
            yield running, engine_of(running.pid)
        finally:
            running.kill()


def test_the_engine_ends_with_a_killed_gdb(faulty, any_gdb, tmp_path):
    with busy_gdb(faulty, any_gdb, tmp_path) as (running, engine):
        assert is_alive(engine)
        running.kill()
        wait_for(lambda: not is_alive(engine))


def test_gdb_goes_on_after_its_engine_is_killed(faulty, any_gdb, tmp_path):
    with busy_gdb(faulty, any_gdb, tmp_path) as (running, engine):
        os.kill(engine, signal.SIGKILL)
        output = running.communicate(timeout=process.TIMEOUT)[0]
    assert_no_traceback(output)
    assert "ended without an answer" in output and "SIGKILL" in output
    assert '"function": "exponentiate"' in output
