"""Code comes from the build that crashed or not at all, wherever gdb has been told to look."""

import shutil
import sys

import pytest

from tests.support import crash, gdb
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
