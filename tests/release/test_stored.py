"""What users stored with a release opens whole: saved reports, and the line in gdb's start-up file."""

import json

import pytest

from gdbext import api
from gdbext.render.json import from_dict
from tests.release import RELEASES
from tests.support import cli, gdb, process
from tests.support.json_output import without_added_keys
from tests.support.paths import LOAD_PY, ROOT

# `doctor --json` is no report, and was never an input.
SAVED = [path for release in RELEASES for path in sorted(release.glob("*.jsonl")) if path.stem != "doctor"]
each_saved_file = pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")


def objects_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@each_saved_file
def test_saved_lines_pass_through_unchanged(path):
    assert cli.gdbext("explain", "--json", path).stdout == path.read_text()


@each_saved_file
def test_saved_lines_are_read_whole_and_shown(path):
    saved = [old for old in objects_in(path) if "error" not in old]
    assert without_added_keys([api.to_dict(from_dict(old)) for old in saved], saved) == saved
    shown = cli.gdbext("explain", "--each", path)
    assert len(shown.stderr.splitlines()) == len(objects_in(path)) - len(saved)
    for old in saved:
        assert (old.get("summary") or old.get("text") or old["function"]) in " ".join(shown.stdout.split())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_start_up_line_loads_gdbext_and_is_still_known_as_its_own(release, home, example_core):
    text = (release / "gdbinit").read_text().replace("/opt/gdbext", str(ROOT))
    (home / ".gdbinit").write_text(text)
    line = [gdb.program_for(), "-batch", example_core.program, example_core, "-ex", "explain-sigill --json"]
    assert process.run(*line).json["verdict"] == "missing-extension"
    assert cli.gdbext("doctor").status == 0
    cli.gdbext("install").check()
    assert (home / ".gdbinit").read_text() == text
    cli.gdbext("uninstall").check()
    assert not any(str(LOAD_PY) in path.read_text() for path in home.glob(".gdbinit"))
