"""Assertions and small look-ups for the tests of gdb's commands."""

import time
from pathlib import Path

from tests.support import process

STATUS = 'printf "status=%d\\n", $gdbext_status'


def assert_no_traceback(text):
    for sign in ("Traceback", "Python Exception", "Error occurred in Python", "bug in gdbext"):
        assert sign not in text, text


def error_lines(result):
    assert_no_traceback(result.output)
    return [line for line in result.stderr.splitlines() if line.startswith("gdbext: ")]


def assert_explains_exponentiate(report):
    assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx512er"]), report
    assert report["instruction"]["text"] == "vexp2ps %zmm1,%zmm0"
    assert report["location"]["function"] == "exponentiate"


def line_of(source, text):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line)


def wait_for(condition):
    deadline = time.monotonic() + process.TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def engine_of(gdb_pid):
    """The process id of that gdb's engine, once it has started the thread that listens to gdb."""
    return wait_for(lambda: next((int(p.name) for p in Path("/proc").glob("[0-9]*") if _serves(p, gdb_pid)), None))


def is_alive(pid):
    return _status(Path(f"/proc/{pid}")).get("State", "Z")[0] not in "ZX"


def _serves(folder, gdb_pid):
    status = _status(folder)
    return status.get("PPid") == str(gdb_pid) and status["Threads"] == "2" and status["Name"].startswith("python")


def _status(folder):
    try:
        lines = (folder / "status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
