"""Real wheels crash, the report names the package and the cause, and its first piece of advice makes them run."""

import os
import re
import shlex
from pathlib import Path

import pytest

from gdbext import api
from tests.support import crash, process, scanning, snippet, tools, wheels

pytestmark = [pytest.mark.wide, pytest.mark.native_x86]

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
MULTIPLY = "import numpy as n; a = n.ones((300, 300)); print((a @ a)[0, 0])"
SOFTMAX = "import torch; print(round(float(torch.ones(1000).softmax(0).sum())))"
SUM = "import polars as p; print(p.Series([1, 2, 3]).sum())"


def without_avx512():
    """The CPU for qemu to be, or None where the host will do."""
    return "Haswell" if "avx512f" in Path("/proc/cpuinfo").read_text() else None


def report_on(python, arguments, directory, cpu, env):
    options = {"args": arguments, "env": {**ONE_THREAD, **env}}
    core = (
        crash.under_qemu(python, directory, cpu=cpu, **options) if cpu else crash.natively(python, directory, **options)
    )
    report = snippet.explained(core)
    core.path.unlink()
    assert report["verdict"] == "missing-extension"
    return report


def output_of(python, arguments, cpu, env):
    emulator = crash.qemu_command(python, cpu) if cpu else []
    return process.run(*emulator, python, *arguments, env={**ONE_THREAD, **env}).check().stdout.strip()


def first_command(report):
    return shlex.split(re.findall(r"`([^`]+)`", report["advice"][0])[0])


def environment_after(report, env):
    verb, variable = first_command(report)
    assert verb == "unset"
    return {**env, variable: None}


@pytest.mark.parametrize("options", [[], ["-X", "faulthandler"]], ids=["plain", "faulthandler"])
def test_numpy_forced_to_skylake_kernels(tmp_path, options):
    python, cpu = wheels.python("numpy", "numpy==2.2.6"), without_avx512()
    arguments, env = [*options, "-c", MULTIPLY], {"OPENBLAS_CORETYPE": "SkylakeX"}
    report = report_on(python, arguments, tmp_path, cpu, env)
    assert re.match(r"numpy\b.*2\.2\.6", report["location"]["package"])
    assert report["built"] == "dispatched"
    assert output_of(python, arguments, cpu, environment_after(report, env)) == "300.0"


def test_pytorch_forced_to_avx512_kernels(tmp_path):
    python, cpu = wheels.python("torch", "torch==2.13.0"), without_avx512()
    arguments, env = ["-c", SOFTMAX], {"ATEN_CPU_CAPABILITY": "avx512"}
    report = report_on(python, arguments, tmp_path, cpu, env)
    assert re.match(r"torch\b.*2\.13\.0", report["location"]["package"])
    assert report["built"] == "dispatched"
    assert output_of(python, arguments, cpu, environment_after(report, env)) == "1"


def test_polars_built_for_a_newer_cpu(tmp_path):
    arguments, cpu = ["-c", SUM], "SandyBridge"
    report = report_on(wheels.python("polars", "polars==2.2.0"), arguments, tmp_path, cpu, {})
    assert re.match(r"polars.*2\.2\.0", report["location"]["package"])
    assert report["built"] == "whole"
    pip, install, *requirements = first_command(report)
    assert (pip, install) == ("pip", "install")
    assert output_of(wheels.python("polars-compat", *requirements), arguments, cpu, {}) == "6"


@pytest.mark.parametrize(
    ("name", "requirement", "pattern", "workload", "verdict"),
    [
        ("numpy", "numpy==2.2.6", "numpy.libs/libscipy_openblas*", MULTIPLY, "runs"),
        ("numpy", "numpy==2.2.6", "numpy/_core/_multiarray_umath.*", MULTIPLY, "runs"),
        ("polars", "polars==2.2.0", "_polars_runtime_32", SUM, "faults"),
    ],
)
def test_a_scan_foretells_what_happens_on_a_nehalem(name, requirement, pattern, workload, verdict):
    python = wheels.python(name, requirement)
    (path,) = python.parent.parent.glob(f"lib/*/site-packages/{pattern}")
    assert api.scan(path, "nehalem", jobs=2).verdict == verdict
    if name == "numpy" and "OPENBLAS_CORETYPE" in os.environ:
        pytest.skip("the scan is right, but OPENBLAS_CORETYPE would decide what happens under qemu")
    assert scanning.truth(python, args=["-c", workload], env=ONE_THREAD) == verdict


def test_openssl_runs_on_a_nehalem():
    path = process.run("gcc", "-print-file-name=libcrypto.so.3").stdout.strip()
    assert api.scan(path, "nehalem").verdict == "runs"
    assert scanning.truth(tools.require("openssl"), args=["sha256", path]) == "runs"
