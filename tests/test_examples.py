"""The examples and gdbinit.sample, run as their comments say."""

import shutil

import pytest

from tests.support import crash, gdb, process, tools
from tests.support.paths import EXAMPLES, ROOT


def cores_to_jsonl(folder, **options):
    return process.run(EXAMPLES / "cores-to-jsonl.sh", folder, env={"GDB": gdb.program_for()}, **options)


@pytest.mark.parametrize("settings_on", [False, True], ids=["as written", "with its settings"])
def test_the_sample_gdbinit_works_for_a_clone_in_the_home_folder(home, example_core, settings_on):
    (home / "gdbext").symlink_to(ROOT)
    sample = (ROOT / "gdbinit.sample").read_text()
    (home / ".gdbinit").write_text(sample.replace("# set ", "set ") if settings_on else sample)
    result = process.run(
        gdb.program_for(), "-batch", example_core.program, example_core, "-ex", "explain-sigill --json"
    )
    assert result.json["missing"] == ["avx512bw", "avx512vl"]
    assert result.json["cpu"]["source"] == ("option" if settings_on else "glibc")


def test_the_demo_crashes_and_explains(tmp_path):
    tools.require("qemu-x86_64")
    output = process.run(EXAMPLES / "demo.sh", tmp_path / "a demo").check().stdout
    for words in ("vmovdqu8", "avx512bw", "frob_init"):
        assert words in output


def test_a_folder_of_cores_becomes_one_line_a_core_whatever_their_names(tmp_path, example_core):
    folder = tmp_path / "-cores"
    (folder / "a folder").mkdir(parents=True)
    names = [".hidden", 'it\'s a "core" $(touch x) *', "two\nlines"]
    for name in names:
        shutil.copy(example_core, folder / name)
    (folder / "notes.txt").write_text("not a core")
    shutil.copy(example_core.program, folder)
    result = cores_to_jsonl("-cores", cwd=tmp_path).check()
    assert result.stdout.count("\n") == len(names)
    assert {report["input"].rpartition("/")[2] for report in result.json_lines} == set(names)
    assert {report["location"]["function"] for report in result.json_lines} == {"frob_init"}
    assert result.stderr.count("not a core") == 3


@pytest.mark.native_x86
def test_the_executable_of_a_native_core_is_found(build, tmp_path):
    program = build.program("avx512er.c").copy_to(tmp_path / "my programs")
    crash.natively(program, tmp_path / "cores")
    report = cores_to_jsonl(tmp_path / "cores").check().json
    assert (report["missing"], report["location"]["function"]) == (["avx512er"], "exponentiate")


def test_a_damaged_core_gets_an_error_line_and_the_rest_go_on(tmp_path, example_core):
    (tmp_path / "1").write_bytes(example_core.path.read_bytes()[:100])
    shutil.copy(example_core, tmp_path / "2")
    result = cores_to_jsonl(tmp_path)
    damaged, whole = result.json_lines
    assert damaged["error"]
    assert damaged["input"] == str(tmp_path / "1")
    assert (whole["verdict"], result.status) == ("missing-extension", 2)


def test_a_folder_without_cores_finds_no_fault(tmp_path):
    assert cores_to_jsonl(tmp_path) == process.Result("", "", 1)
