"""Python's frames from real crashes, in cores and in live processes."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gdbext import api
from gdbext.evidence.python import stack
from tests.support import cli, conda, crash, gdb, process, snippet, tools, wheels
from tests.support.build import Binary
from tests.support.python import JOB, PYTHON, project

IN_JOB = [("helpers.py", 2, "<module>", "import native"), ("job.py", 3, "<module>", "import helpers")]
THREADS = """import ctypes, threading, time
def idle():
    time.sleep(60)
def work():
    ctypes.CDLL("./libcalled.so").fault()
threading.Thread(target=idle).start()
threading.Thread(target=work).start()
idle()
"""
EMBEDS = """#include <Python.h>
int main(void) { Py_Initialize(); return PyRun_SimpleString("import sys; sys.path.append('.')\\nimport helpers"); }"""


def frames(report):
    rows = report["python"] or []
    return [(Path(row["file"]).name, row["line"], row["function"], row["import_statement"]) for row in rows]


def under_qemu(python, folder, **options):
    return crash.under_qemu(python, folder, cpu="max", **options)


EACH_KIND_OF_CORE = pytest.mark.parametrize("make_core", [crash.natively, under_qemu])


@pytest.fixture(scope="module")
def job(build, tmp_path_factory):
    return project(build, tmp_path_factory.mktemp("job")) / "job.py"


@pytest.fixture(scope="module")
def core(job):
    return crash.natively(PYTHON, job.parent, args=[job])


def test_the_report_starts_with_the_users_line_and_shows_no_other_text(core):
    text = cli.gdbext("explain", core).stdout
    assert text.split("\n")[2].startswith("  your code    faults_when_called.c:")
    assert "\n  from Python  helpers.py:2  import native    from job.py:3\n" in text
    report = snippet.explained(core)
    assert frames(report) == IN_JOB
    assert "hunter2" not in text + str(report)


@pytest.mark.parametrize("make_core", [crash.by_gcore, under_qemu])
def test_other_kinds_of_core(job, tmp_path, make_core):
    assert frames(snippet.explained(make_core(PYTHON, tmp_path, args=[job]))) == IN_JOB


def test_a_compressed_core_and_one_on_standard_input(core, tmp_path):
    (tmp_path / "core.gz").write_bytes(gzip.compress(core.path.read_bytes(), 1))
    assert frames(snippet.explained(tmp_path / "core.gz")) == IN_JOB
    for name in ("-", "/dev/stdin"):
        explain = process.run("sh", "-c", f'"$0" -m gdbext explain --json {name} < "$1"', sys.executable, core)
        assert frames(explain.json) == IN_JOB


def test_in_gdb_on_a_core(core):
    assert frames(gdb.batch("explain-sigill --json", core=core).json) == IN_JOB


def test_in_gdb_on_a_live_process_which_then_dies_as_it_would_have(job):
    result = gdb.batch(f"run {job}", "explain-sigill --json", "continue", program=PYTHON)
    assert frames(result.json) == IN_JOB
    assert "Program terminated with signal SIGILL" in result.stdout.rpartition("}")[2]


@pytest.mark.wide
def test_under_gdbext_run_in_a_thread_of_a_process_too_large_to_copy(build, tmp_path):
    script = "ballast = b'x' * (1100 << 20)\n" + THREADS
    folder = project(build, tmp_path, {"job.py": script})
    result = cli.gdbext(
        "run", "--json", "-o", "/dev/stdout", "sh", "-c", f"ulimit -c 0; exec {PYTHON} job.py", cwd=folder
    )
    assert frames(result.json)[0][:3] == ("job.py", 6, "work")


def test_under_gdbext_run(job, tmp_path):
    result = cli.gdbext("run", "--", PYTHON, job, cwd=tmp_path)
    assert "helpers.py:2  import native    from job.py:3" in result.stderr


@EACH_KIND_OF_CORE
def test_only_the_faulting_thread_even_below_faulthandler(build, tmp_path, make_core):
    folder = project(build, tmp_path, {"job.py": THREADS})
    found = frames(snippet.explained(make_core(PYTHON, folder, args=["-X", "faulthandler", "job.py"])))
    assert found[0] == ("job.py", 5, "work", None)
    assert {file for file, *_ in found[1:]} == {"threading.py"}


def test_a_forked_child(build, tmp_path):
    script = "import os\nif os.fork() == 0:\n    import native\nos.wait()\n"
    commands = ["set follow-fork-mode child", "run job.py", "explain-sigill --json"]
    result = gdb.batch(*commands, program=PYTHON, cwd=project(build, tmp_path, {"job.py": script}))
    assert frames(result.json) == [("job.py", 3, "<module>", "import native")]


def test_a_forked_child_under_qemu(build, tmp_path):
    script = "import os\nif os.fork() == 0:\n    import native\nos.wait()\nos.kill(os.getpid(), 9)\n"
    core = under_qemu(PYTHON, project(build, tmp_path, {"job.py": script}), args=["job.py"])
    assert frames(snippet.explained(core)) == [("job.py", 3, "<module>", "import native")]


def test_a_name_that_pystack_misreads_is_left_out(build, tmp_path):
    files = {"job.py": "def größe():\n    import josé\ngröße()\n", "josé.py": "import native\n"}
    found = frames(snippet.explained(crash.natively(PYTHON, project(build, tmp_path, files), args=["job.py"])))
    assert {file for file, *_ in found} <= {"job.py", "josé.py"}
    assert all(function.isprintable() for _, _, function, _ in found)


def test_deep_recursion(build, tmp_path):
    script = "import sys\nsys.setrecursionlimit(9000)\ndef f(n):\n    f(n - 1) if n else __import__('native')\nf(5000)"
    core = crash.natively(PYTHON, project(build, tmp_path, {"job.py": script}), args=["job.py"])
    assert frames(snippet.explained(core))[0] == ("job.py", 4, "f", None)


def test_a_cuda_error_on_the_host(build, tmp_path):
    thrower = '#include <stdexcept>\nextern "C" void copy() { throw std::runtime_error("CUDA error: out of memory"); }'
    library = build.library(build.source(thrower, "copy.cc"), PYTHON.arch, compiler=tools.require("g++"))
    project(build, tmp_path, {"job.py": f"import ctypes\nctypes.CDLL({str(library)!r}).copy()\n"})
    report = snippet.explained(crash.natively(PYTHON, tmp_path, args=["job.py"]))
    assert (report["verdict"], frames(report)) == ("cuda-error", [("job.py", 2, "<module>", None)])


def test_a_program_that_embeds_python(build, tmp_path):
    config = sysconfig.get_config_var
    if not config("Py_ENABLE_SHARED"):
        pytest.skip("this Python has no shared library")
    flags = [f"-I{config('INCLUDEPY')}", f"{config('LIBDIR')}/{config('INSTSONAME')}", f"-Wl,-rpath,{config('LIBDIR')}"]
    program = build.program(build.source(EMBEDS, "server.c"), PYTHON.arch, flags=flags)
    core = crash.natively(program, project(build, tmp_path), env={"PYTHONHOME": sys.base_prefix})
    assert frames(snippet.explained(core)) == [IN_JOB[0], ("<string>", 2, "<module>", None)]


def private_python(folder):
    """A stripped copy of the interpreter, which a test may move, and the environment that it needs."""
    config = sysconfig.get_config_var
    (folder / "lib").mkdir(parents=True)
    copies = [shutil.copy(os.path.realpath(sys.executable), folder / "python3")]
    if config("Py_ENABLE_SHARED"):
        copies.append(shutil.copy(Path(config("LIBDIR"), config("INSTSONAME")), folder / "lib"))
    process.run(tools.require("strip"), *copies).check()
    return Binary(folder / "python3", PYTHON.arch), {"PYTHONHOME": sys.base_prefix, "LD_LIBRARY_PATH": folder / "lib"}


@EACH_KIND_OF_CORE
def test_a_stripped_python_and_its_scripts_in_a_sysroot(build, tmp_path, make_core):
    host, root = tmp_path / "host", tmp_path / "root"
    python, env = private_python(host)
    core = make_core(python, tmp_path / "cores", args=[project(build, host / "app") / "job.py"], env=env)
    os.renames(host, root / host.relative_to("/"))
    assert frames(snippet.explained(core, "--sysroot", root)) == IN_JOB


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("import  os, native as n   # hunter2", "import os, native as n"),
        ("if True:\n\tfrom native import (a, b as c)", "from native import (a, b as c)"),
        ("from native import (  # hunter2\n    a,\n)", "from native import ..."),
        ("from native import a, \\\n    b", "from native import ..."),
        ("\ufefffrom native import *", "from native import *"),
        ("import importlib; token = importlib.import_module('native', 'hunter2')", None),
        ("import ctypes; ctypes.CDLL('./libcalled.so').fault()", None),
        ("__import__('native', {'token': 'hunter2'})", None),
    ],
)
def test_a_lines_text_is_shown_only_for_the_import_that_was_running(build, tmp_path, monkeypatch, source, shown):
    monkeypatch.setattr(crash, "OBSERVERS", [])
    core = crash.natively(PYTHON, project(build, tmp_path, {"job.py": source}), args=["job.py"])
    assert [frame.import_statement for frame in api.explain(core).python] == [shown]


def edit(path):
    path.write_text("\nimport something_else\n")


def link_to_another_kind_of_file(path):
    path.symlink_to(path.rename(path.with_suffix(".txt")))


def replace_with_a_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("change", [edit, link_to_another_kind_of_file, replace_with_a_fifo, Path.unlink])
def test_a_file_that_is_not_what_ran_is_not_quoted(build, tmp_path, change):
    core = crash.natively(PYTHON, project(build, tmp_path), args=["job.py"])
    change(tmp_path / "helpers.py")
    assert frames(snippet.explained(core)) == [("helpers.py", 2, "<module>", None), IN_JOB[1]]


def test_a_file_that_was_edited_while_gdb_held_the_process_is_not_quoted(build, tmp_path):
    commands = ["run job.py", "shell echo > helpers.py; echo import other >> helpers.py", "explain-sigill --json"]
    report = gdb.batch(*commands, program=PYTHON, cwd=project(build, tmp_path)).json
    assert frames(report) == [("helpers.py", 2, "<module>", None), IN_JOB[1]]


def broken_pystack(folder, code, version="1.7.2"):
    (folder / "pystack").mkdir()
    (folder / "pystack" / "_version.py").write_text(f"__version__ = {version!r}\n")
    (folder / "pystack" / "__init__.py").write_text(f"import os, sys, time\n{code}\n")
    return folder


@pytest.mark.parametrize("code", ["os.abort()", "print('noise'); print('noise', file=sys.stderr); raise OSError"])
def test_the_rest_of_the_report_stands_if_pystack_fails(core, tmp_path, code):
    report = snippet.explained(core, env={"PYTHONPATH": broken_pystack(tmp_path, code)}, cwd=tmp_path)
    assert report == {**snippet.explained(core), "python": None}
    assert [path.name for path in tmp_path.iterdir()] == ["pystack"]


def test_a_pystack_that_hangs_is_killed(core, tmp_path, monkeypatch):
    code = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); time.sleep(1000)"
    monkeypatch.syspath_prepend(broken_pystack(tmp_path, code))
    monkeypatch.setattr(stack, "_TIMEOUT_SECONDS", 2)
    report = api.explain(core)
    assert (report.python, report.location.function) == (None, "fault")
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()


def test_without_pystack(core, monkeypatch):
    monkeypatch.setitem(sys.modules, "pystack", None)
    report = api.explain(core)
    assert (report.python, report.location.function) == (None, "fault")


def test_a_pystack_that_may_run_the_cores_program_is_not_used(core, tmp_path):
    env = {"PYTHONPATH": broken_pystack(tmp_path, f"os.mkdir({str(tmp_path / 'used')!r})", version="1.7.1")}
    assert snippet.explained(core, env=env)["python"] is None
    assert not (tmp_path / "used").exists()


def test_pystack_is_told_of_no_debuginfod_server(core, tmp_path):
    code = f"open({str(tmp_path / 'urls')!r}, 'w').write(os.environ['DEBUGINFOD_URLS'])"
    snippet.explained(core, env={"PYTHONPATH": broken_pystack(tmp_path, code), "DEBUGINFOD_URLS": tmp_path.as_uri()})
    assert (tmp_path / "urls").read_text() == ""


@EACH_KIND_OF_CORE
def test_a_library_that_is_now_a_fifo_is_not_opened(build, tmp_path, make_core):
    core = make_core(PYTHON, project(build, tmp_path), args=["job.py"])
    replace_with_a_fifo(tmp_path / "native.so")
    with subprocess.Popen(["sh", "-c", ": > native.so"], cwd=tmp_path) as writer:  # waits until a reader opens it
        report = snippet.explained(core)
        writer.terminate()
    assert (report["python"], writer.returncode) == (None, -signal.SIGTERM)


def test_a_core_of_another_program_loads_nothing_for_python(example_core):
    imports = cli.gdbext("explain", example_core, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "gdbext.evidence.collect" in imports
    assert "python.stack" not in imports


@pytest.mark.wide
@EACH_KIND_OF_CORE
@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_other_versions_of_python(job, tmp_path, version, make_core):
    python = Binary(conda.environment(f"python-{version}", f"python={version}") / "bin" / "python", PYTHON.arch)
    assert frames(snippet.explained(make_core(python, tmp_path, args=[job]))) == IN_JOB


@pytest.mark.wide
@pytest.mark.native_x86
def test_a_module_that_imports_polars_on_a_nehalem(build, tmp_path):
    project(build, tmp_path, {**JOB, "helpers.py": "import os\nimport polars as pl\n"})
    core = crash.under_qemu(wheels.python("polars", "polars==2.2.0"), tmp_path, cpu="Nehalem", args=["job.py"])
    assert "  your code    helpers.py:2  import polars as pl    from job.py:3\n" in cli.gdbext("explain", core).stdout
