"""Code comes from the build that crashed or not at all, wherever gdb has been told to look."""

import functools
import json
import os
import shutil
import sys

import pytest

from tests.support import cli, crash, gdb, process, tools
from tests.support.in_gdb import assert_explains_exponentiate, error_lines
from tests.support.paths import PACKAGE

EXPLAIN = "explain-sigill --json"


@pytest.fixture(params=["replaced", "deleted"])
def spoilt(request, build, tmp_path):
    """A core, the path of the library that is no longer the one that crashed, and the right library."""
    right = build.library("plugin.c")
    program = build.program("plugin_host.c", libraries=[right], flags=["-ldl"]).copy_to(tmp_path / "app")
    core = crash.natively(program, tmp_path / "cores")
    library = program.path.with_name("libplugin.so")
    library.unlink()
    if request.param == "replaced":
        shutil.copy(build.library("plugin.c", flags=["-DANOTHER_BUILD"]), library)
    return core, library, right


@pytest.mark.native_x86
def test_without_the_right_library_no_instruction_is_shown(spoilt, any_gdb):
    core, library, _ = spoilt
    result = gdb.batch(EXPLAIN, "explain-sigill", "vector-usage", core=core, gdb=any_gdb)
    report = result.json
    assert (report["verdict"], report["instruction"], report["vector_usage"]) == ("undetermined", None, None)
    assert "vpaddd" not in result.stdout.partition('{"')[2]
    [refusal] = error_lines(result)
    assert str(library) in refusal and report["location"]["build_id"] in refusal


@pytest.mark.native_x86
@pytest.mark.parametrize("setting", ["sysroot", "solib-search-path"])
def test_gdbs_search_settings_supply_the_library(spoilt, setting, any_gdb, tmp_path):
    core, library, right = spoilt
    supplied = tmp_path / "supplied"
    folder = supplied / library.parent.relative_to("/") if setting == "sysroot" else supplied
    folder.mkdir(parents=True)
    shutil.copy(right, folder)
    report = gdb.batch(f"set {setting} {supplied}", EXPLAIN, core=core, gdb=any_gdb).json
    assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx512er"])
    assert report["instruction"]["source"] == "verified-file"


@pytest.mark.native_x86
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_may_be_outside_ascii(faulty, locale, any_gdb, tmp_path):
    folder = tmp_path / "größe 日本"
    program = faulty.copy_to(folder)
    core = crash.natively(program, folder)
    # In the C locale gdb 16 and 18 cannot source any Python file from such a path.
    package = PACKAGE if locale == "C" else shutil.copytree(PACKAGE, folder / "gdbext")
    commands = [
        EXPLAIN,
        "explain-sigill",
        "explain-sigill -o report",
        "run",
        EXPLAIN,
        "python print(gdb.parameter('host-charset'))",
    ]
    env = {"LC_ALL": locale, "GDBEXT_PYTHON": sys.executable}
    before = [f"source {package}/load.py"]
    result = gdb.batch(*commands, core=core, gdb=any_gdb, before=before, load=False, env=env, cwd=folder)
    assert error_lines(result) == []
    from_core, live = result.json_lines
    for report in (from_core, live):
        assert_explains_exponentiate(report)
        assert report["location"]["file"] == str(program)
    assert from_core["input"] == str(core)
    assert "vexp2ps" in (folder / "report").read_text()
    assert result.stdout.endswith("\nauto\n")


@pytest.fixture(scope="module")
def latin1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    if process.run(tools.require("localedef"), "-i", "en_US", "-f", "ISO-8859-1", folder / "latin1").status:
        tools.unavailable("glibc's locale sources are not installed")
    return {"LOCPATH": folder, "LC_ALL": "latin1"}


@pytest.mark.native_x86
@pytest.mark.parametrize(("encoding", "locale"), [("latin-1", "C.UTF-8"), ("latin-1", None), ("utf-8", None)])
def test_paths_need_not_be_in_the_locales_encoding(build, encoding, locale, any_gdb, request, tmp_path):
    folder = tmp_path / os.fsdecode("üñ".encode(encoding))
    library = build.library("plugin.c", flags=["-gdwarf-4"])
    program = build.program("plugin_host.c", libraries=[library], flags=["-ldl", "-gdwarf-4"]).copy_to(folder)
    core = crash.natively(program, folder)
    env = {"LC_ALL": locale} if locale else request.getfixturevalue("latin1")
    # gdb itself refuses a command whose arguments are not in the locale's encoding.
    saving = f"{EXPLAIN} -o {'report' if locale else folder / 'report'}"
    commands = [EXPLAIN, saving, "explain-sigill", "run", EXPLAIN, "kill", "vector-usage plugin_work"]
    result = gdb.batch(*commands, core=core, gdb=any_gdb, env=env, cwd=folder)
    assert error_lines(result) == []
    from_core, live = result.json_lines
    in_shell = cli.gdbext("explain", "--json", core, env=env).json
    assert [report["missing"] for report in (from_core, live, in_shell)] == [["avx512er"]] * 3
    assert from_core["location"]["file"] == live["location"]["file"] == str(folder / "libplugin.so")
    assert json.loads((folder / "report").read_text()) == from_core


@pytest.mark.native_x86
@pytest.mark.parametrize("replace", ["mv", "cp"])
def test_a_core_that_another_has_replaced_is_refused(build, replace, any_gdb, tmp_path):
    # qemu lays out both processes alike, so only their ids tell the cores apart.
    make = crash.natively if replace == "mv" else functools.partial(crash.under_qemu, cpu="Nehalem")
    program = build.program("avx512er.c", flags=["-gdwarf-4"])
    first, second = (make(program, tmp_path / name) for name in ("first", "second"))
    commands = [f"shell {replace} {second} {first}", EXPLAIN, f"core-file {first}", EXPLAIN]
    result = gdb.batch(*commands, core=first, gdb=any_gdb)
    [refusal] = error_lines(result)
    assert f"{first} has changed since gdb opened it" in refusal
    assert_explains_exponentiate(result.json)


def test_an_error_may_name_a_path_outside_ascii(faulty, any_gdb, tmp_path):
    env = {"LC_ALL": "C", "HOME": tmp_path / "größe"}
    [line] = error_lines(gdb.batch("vector-usage main -o ~/report", program=faulty, gdb=any_gdb, env=env))
    assert "cannot write" in line


@pytest.mark.native_x86
def test_a_core_opened_by_a_relative_path_survives_cd(faulty, any_gdb, tmp_path):
    core = crash.natively(faulty, tmp_path)
    result = gdb.batch("cd /", EXPLAIN, program=faulty, core=core.path.name, gdb=any_gdb, cwd=tmp_path)
    assert_explains_exponentiate(result.json)


@pytest.mark.native_x86
def test_a_core_opened_without_its_program(faulty, any_gdb, tmp_path):
    assert_explains_exponentiate(gdb.batch(EXPLAIN, core=crash.natively(faulty, tmp_path).path, gdb=any_gdb).json)
