"""A user's script dies in a published wheel: the report names their line, and its first command makes it run."""

import os
import re
import shutil
import sys

import pytest

from tests.support import cache, crash, process, snippet, wheels
from tests.support.installing import write

pytestmark = [pytest.mark.wide, pytest.mark.native_x86]

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


class Job:
    """job.py imports sums.py, whose second line imports the package. Its environment is a copy, to be changed."""

    def __init__(self, folder, requirement, total, cpu):
        name = requirement.partition("==")[0]
        self.folder, self.cpu, self.python = folder, cpu, folder / "venv/bin/python"
        cached = wheels.python(requirement.replace("==", "-"), requirement).parent.parent
        shutil.copytree(cached, folder / "venv", symlinks=True)
        sums = f"import sys\nimport {name}\n\nTOTAL = {total}\n"
        write(folder, {"job.py": "import sums\n\nprint(sums.TOTAL)\n", "sums.py": sums})

    def report(self):
        core = crash.under_qemu(self.python, self.folder, cpu=self.cpu, args=["job.py"], env=ONE_THREAD)
        report = snippet.explained(core)
        core.path.unlink()
        assert report["verdict"] == "missing-extension"
        return report

    def output_after(self, command):
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        pip = {"PATH": path, "PIP_PYTHON": self.python, "PIP_NO_COMPILE": "0", **cache.REAL_HOME}
        process.run("bash", "-c", command, env=pip, timeout=cache.INSTALL_TIMEOUT).check()
        emulator = crash.qemu_command(self.python, self.cpu)
        return process.run(*emulator, self.python, "job.py", cwd=self.folder, env=ONE_THREAD).check().stdout.strip()


def own_lines(report):
    frames = ((os.path.basename(frame["file"]), frame["line"]) for frame in report["python"])
    return [frame for frame in frames if frame[0] in ("sums.py", "job.py")]


def first_command(report):
    return re.findall(r"`([^`]+)`", report["advice"][0])[0]


@pytest.mark.parametrize("version", ["2.2.0", "1.33.1"])
def test_polars_on_a_cpu_without_avx(tmp_path, version):
    job = Job(tmp_path, f"polars=={version}", "polars.Series([1, 2, 3]).sum()", "Nehalem")
    report = job.report()
    assert own_lines(report) == [("sums.py", 2), ("job.py", 1)]
    assert job.output_after(first_command(report)) == "6"


@pytest.mark.skipif(not (3, 11) <= sys.version_info < (3, 15), reason="NumPy 2.3 and 2.4 have no wheel for this Python")
def test_numpy_on_a_cpu_below_its_baseline(tmp_path):
    job = Job(tmp_path, "numpy==2.4.6", "(numpy.ones((6, 6)) @ numpy.ones((6, 6)))[0, 0]", "qemu64")
    report = job.report()
    assert own_lines(report) == [("sums.py", 2), ("job.py", 1)]
    assert first_command(report) == "pip install 'numpy<2.4'"
    if kernels := os.environ.get("OPENBLAS_CORETYPE"):
        pytest.skip(f"OPENBLAS_CORETYPE={kernels} would make any NumPy fault on qemu64")
    assert job.output_after(first_command(report)) == "6.0"
