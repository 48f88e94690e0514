"""`install` and `uninstall`, judged by what a real gdb does afterwards."""

import os
import shutil
import stat
import sys

import pytest

from tests.support import cuda, gdb, process, tools
from tests.support.cli import gdbext
from tests.support.paths import LOAD_PY, PACKAGE

pytestmark = pytest.mark.usefixtures("home")

OWN = b"echo mine\\n\n"


@pytest.fixture
def gdbinit(home):
    tools.require("gdb")
    return home / ".gdbinit"


def start_gdb(program="gdb"):
    return process.run(program, "-batch", "-ex", "help explain-sigill")


def assert_refused(result, words):
    assert result.status == 1
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert words in result.stderr


def test_a_new_user_gets_the_commands_and_uninstall_leaves_nothing(home, gdbinit):
    assert start_gdb().status != 0
    assert str(gdbinit) in gdbext("install").check().stdout
    start_gdb().check()
    gdbext("uninstall").check()
    assert list(home.iterdir()) == []


@pytest.fixture
def with_cuda_gdb(tmp_path_factory):
    """The environment in which the given program is the cuda-gdb on PATH."""

    def environment(program):
        folder = tmp_path_factory.mktemp("bin")
        (folder / "cuda-gdb").symlink_to(program)
        return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    return environment


@pytest.mark.wide
def test_a_cuda_gdb_on_path_is_covered_too(home, gdbinit, with_cuda_gdb):
    cuda_gdb = cuda.toolkit().tool("cuda-gdb")
    env = with_cuda_gdb(cuda_gdb)
    gdbext("install", "--gdb", tools.require("gdb"), env=env).check()
    assert start_gdb(cuda_gdb).status != 0
    assert "failed  cuda-gdb" in gdbext("doctor", env=env).stdout
    assert str(home / ".cuda-gdbinit") in gdbext("install", env=env).check().stdout
    start_gdb(cuda_gdb).check()
    assert "ok      cuda-gdb" in gdbext("doctor", env=env).check().stdout
    gdbext("uninstall").check()
    assert list(home.iterdir()) == []


@pytest.mark.wide
def test_a_cuda_gdb_whose_python_does_not_work_gets_one_line_and_no_file(home, gdbinit, with_cuda_gdb, tmp_path):
    wrapper = tmp_path / "without-python"
    wrapper.write_text(f'#!/bin/sh\nPYTHONHOME=/nowhere exec {cuda.toolkit().tool("cuda-gdb")} "$@"\n')
    wrapper.chmod(0o755)
    env = with_cuda_gdb(wrapper)
    assert "gdbext cannot load there" in gdbext("install", env=env).check().stdout.splitlines()[-1]
    assert "note    cuda-gdb" in gdbext("doctor", env=env).check().stdout
    assert list(home.iterdir()) == [gdbinit]


def test_installing_again_changes_nothing(home, gdbinit):
    gdbinit.write_bytes(OWN)
    gdbext("install").check()
    once = {path: path.read_bytes() for path in home.iterdir()}
    assert "already" in gdbext("install").check().stdout
    assert {path: path.read_bytes() for path in home.iterdir()} == once


@pytest.mark.parametrize(
    "text", [b"", b"echo mine\\n", b"# caf\xe9\r\necho mine\\n\r\n"], ids=["empty", "no final newline", "latin-1 crlf"]
)
def test_the_users_text_and_mode_survive_both_ways(home, gdbinit, text):
    gdbinit.write_bytes(text)
    gdbinit.chmod(0o640)
    gdbext("install").check()
    assert gdbinit.read_bytes().startswith(text)
    assert start_gdb().check().stdout.startswith("mine\n") == bool(text)
    gdbext("uninstall").check()
    for path in (gdbinit, home / ".gdbinit.gdbext-backup"):
        assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (text, 0o640)


def test_an_earlier_backup_is_kept(home, gdbinit):
    (home / ".gdbinit.gdbext-backup").write_bytes(b"older")
    gdbinit.write_bytes(OWN)
    gdbext("install").check()
    assert {path.read_bytes() for path in home.glob("*backup*")} == {b"older", OWN}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_into_a_dotfiles_folder_stays_a_link(home, gdbinit, link):
    real = home / "dot files" / "gdbinit"
    real.parent.mkdir()
    real.write_bytes(OWN)
    link(real, gdbinit)
    gdbext("install").check()
    assert gdbinit.samefile(real)
    assert bytes(LOAD_PY) in real.read_bytes()
    assert list(real.parent.iterdir()) == [real]


def check_the_file_that_gdb_reads_is_edited(home, program, config):
    (config / "gdb").mkdir(parents=True)
    (config / "gdb" / "gdbearlyinit").write_text("set startup-quietly on\n")
    files = {"xdg": config / "gdb" / "gdbinit", "home": home / ".gdbinit"}
    for name, file in files.items():
        file.write_text(f"echo {name}\\n\n")
    read = start_gdb(program).stdout.strip()
    gdbext("install", "--gdb", program).check()
    assert start_gdb(program).check().stdout.startswith(read)
    assert [name for name, file in files.items() if "gdbext" in file.read_text()] == [read]
    gdbext("uninstall", "--gdb", "a-gdb-that-is-gone").check()
    assert start_gdb(program).stdout.strip() == read


def test_of_two_start_up_files_the_one_that_gdb_reads_is_edited(home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "my config"))
    check_the_file_that_gdb_reads_is_edited(home, tools.require("gdb"), home / "my config")


@pytest.mark.wide
@pytest.mark.parametrize("version", gdb.VERSIONS)
def test_each_version_of_gdb_gets_the_file_that_it_reads(home, version):
    check_the_file_that_gdb_reads_is_edited(home, gdb.version(version), home / ".config")


def test_a_moved_package_replaces_its_line_in_place(tmp_path, gdbinit):
    elsewhere = tmp_path / "my töols"
    shutil.copytree(PACKAGE, elsewhere / "gdbext")
    gdbext("install", cwd=elsewhere, env={"GDBEXT_PYTHON": sys.executable}).check()
    assert str(elsewhere) in gdbinit.read_text()
    gdbinit.write_bytes(gdbinit.read_bytes() + OWN)
    shutil.rmtree(elsewhere)
    gdbext("install").check()
    assert gdbinit.read_bytes().endswith(b"source " + bytes(LOAD_PY) + b"\n" + OWN)
    assert start_gdb().check().stderr == ""


def test_a_line_that_the_user_wrote_is_never_edited(gdbinit):
    gdbinit.write_text(f"source {LOAD_PY}\n")
    assert "already" in gdbext("install").check().stdout
    assert_refused(gdbext("uninstall"), "by hand")
    assert gdbinit.read_text() == f"source {LOAD_PY}\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"no-such-command\n", "no-such-command"),
        (b"source /old/gdbext/load.py\n", "another copy"),
        (b"echo a\\\n", "backslash"),
    ],
)
def test_a_file_in_which_the_line_cannot_work_is_left_as_it_was(gdbinit, text, words):
    gdbinit.write_bytes(text)
    assert_refused(gdbext("install"), words)
    assert gdbinit.read_bytes() == text


def test_a_start_up_file_that_is_a_folder_is_one_line(gdbinit):
    gdbinit.mkdir()
    assert_refused(gdbext("install"), "Not a regular file")


def test_a_broken_engine_is_found_before_anything_is_written(home, gdbinit):
    assert_refused(gdbext("install", env={"GDBEXT_PYTHON": "/no/such/python"}), "does not work")
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(("program", "words"), [("no-such-gdb", "no program"), ("true", "as gdb does")])
def test_without_a_gdb_nothing_is_written(home, program, words):
    assert_refused(gdbext("install", "--gdb", program), words)
    assert list(home.iterdir()) == []


def test_a_gdb_whose_python_does_not_start_is_one_line(home, tmp_path):
    wrapper = tmp_path / "gdb"
    wrapper.write_text(f'#!/bin/sh\nPYTHONHOME=/no/such/folder exec {tools.require("gdb")} "$@"\n')
    wrapper.chmod(0o755)
    assert_refused(gdbext("install", "--gdb", wrapper), "Python")
    assert list(home.iterdir()) == []


def test_uninstalling_what_is_not_installed_is_fine(gdbinit):
    gdbinit.write_bytes(OWN)
    assert "No start-up file" in gdbext("uninstall").check().stdout
    assert gdbinit.read_bytes() == OWN
