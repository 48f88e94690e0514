import resource
import sys

import pytest

from gdbext.cli.setup.core_settings import judge
from tests.support import crash, tools
from tests.support.cli import gdbext
from tests.support.paths import LOAD_PY

UNLIMITED = resource.RLIM_INFINITY


@pytest.fixture(autouse=True)
def gdbinit(home):
    tools.require("gdb")
    return home / ".gdbinit"


def failures(*arguments, **options):
    result = gdbext("doctor", "--json", *arguments, **options)
    failed = {check["name"]: check["detail"] for check in result.json["checks"] if check["status"] == "failed"}
    assert (result.status, result.json["ok"], result.stderr) == (int(bool(failed)), not failed, "")
    return failed


def test_after_install_every_check_passes():
    gdbext("install").check()
    rows = [line.split()[:2] for line in gdbext("doctor").check().stdout.splitlines()]
    assert rows[:-1] == [["ok", name] for name in ("gdb", "python", "engine", "start-up", "decoders", "pystack", "run")]
    assert rows[-1][1] == "cores"


def test_before_install_it_says_to_install_and_changes_nothing(home):
    assert failures() == {"start-up": f"{home}/.gdbinit does not load gdbext. Run `gdbext install`."}
    assert list(home.iterdir()) == []


def test_it_says_where_a_command_cannot_be_traced():
    """A process has one tracer."""
    checks = gdbext("run", sys.executable, "-m", "gdbext", "doctor", "--json").json["checks"]
    [check] = (check for check in checks if check["name"] == "run")
    assert check["status"] == "note" and "cannot work" in check["detail"] and "ptrace" in check["detail"]


def test_a_stale_path_is_named(gdbinit):
    gdbinit.write_text("# mine\nsource /gone/gdbext/load.py\n")
    assert f"line 2 of {gdbinit} loads /gone/gdbext/load.py, which no longer exists" in failures()["start-up"]


def test_an_error_above_the_line_is_quoted(gdbinit):
    gdbinit.write_text(f"no-such-command\nsource {LOAD_PY}\n")
    assert "no-such-command" in failures()["start-up"]


def test_loading_through_another_file_is_fine(home, gdbinit):
    (home / "plugins.gdb").write_text(f"source {LOAD_PY}\n")
    gdbinit.write_text("source ~/plugins.gdb\n")
    assert failures() == {}


def test_a_broken_engine_is_the_only_failure(gdbinit):
    gdbinit.write_text(f"source {LOAD_PY}\n")
    assert list(failures(env={"GDBEXT_PYTHON": "/no/such/python"})) == ["engine"]


def test_a_missing_gdb_is_the_only_failure():
    assert list(failures("--gdb", "no-such-gdb")) == ["gdb"]


def test_a_core_limit_of_zero_is_noted():
    result = gdbext("doctor", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    cores = result.json["checks"][-1]
    assert cores["status"] == "note"
    assert "`ulimit -c` is 0" in cores["detail"]
    assert cores["detail"].startswith("none is written") or not crash.kernel_writes_cores()


@pytest.mark.parametrize(
    ("pattern", "limit", "written", "words"),
    [
        ("core", UNLIMITED, True, "working directory"),
        ("core", 0, False, "ulimit -c unlimited"),
        ("core", 4096, None, "cut off at 4096"),
        ("/no/such/folder/core.%p", UNLIMITED, False, "cannot write"),
        ("|/usr/lib/systemd/systemd-coredump %P %u", UNLIMITED, None, "coredumpctl"),
        ("|/usr/share/apport/apport -p%p", 0, None, "/var/crash"),
        ("|/opt/collect %p", UNLIMITED, None, "/opt/collect"),
        ("", UNLIMITED, None, "core_uses_pid"),
    ],
)
def test_where_cores_go(pattern, limit, written, words):
    outlook = judge(pattern, limit, UNLIMITED)
    assert outlook.written is written
    assert words in outlook.detail
