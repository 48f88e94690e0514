"""The step that a row of known builds gives, on constructed evidence."""

import re

import pytest

from gdbext.cpu.lookup import resolve_cpu
from gdbext.diagnose.advice.known import known_builds
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import worded
from gdbext.evidence.packages import Package

NUMPY = Package("numpy", "2.4.6", "pip")
UMATH = "_multiarray_umath.cpython-311-x86_64-linux-gnu.so"


def step(extension, cpu, file=None, package=None, arch="x86_64"):
    situation = Situation(arch, cpu and resolve_cpu(cpu), frozenset([extension]), file, package=package)
    return " ".join(worded(known_builds(situation)))


def commands(*arguments, **options):
    return re.findall(r"`([^`]+)`", step(*arguments, **options))


@pytest.mark.parametrize("package", [NUMPY, None], ids=["installed", "pasted"])
def test_a_raised_baseline_names_the_release_before_it(package):
    assert commands("sse4_1", "core2", UMATH, package) == ["pip install 'numpy<2.4'"]


def test_a_fault_above_the_baseline_is_not_blamed_on_it():
    assert step("avx512f", "haswell", UMATH, NUMPY) == ""


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("", "pip uninstall -y polars && pip install polars-lts-cpu==1.20.0"),
        ("uv", "uv pip uninstall polars && uv pip install polars-lts-cpu==1.20.0"),
        ("poetry", "poetry remove polars && poetry add polars-lts-cpu==1.20.0"),
    ],
)
def test_a_variant_replaces_the_package_with_the_users_own_installer(tool, command):
    assert commands("avx", "nehalem", package=Package("polars", "1.20.0", "pip", tool)) == [command]


def test_pasted_text_has_no_version_to_keep():
    assert commands("avx", "nehalem", "polars.abi3.so") == ["pip uninstall -y polars && pip install polars-lts-cpu"]


def test_a_build_that_would_fault_too_is_not_offered():
    assert step("avx", "core2", "polars.abi3.so") == ""


def test_what_the_other_build_needs_is_said_only_where_it_is_in_doubt():
    assert "x86-64-v2" in step("avx", None, "polars.abi3.so")
    assert "needs" not in step("avx", "nehalem", "polars.abi3.so")
    assert step("sse4_1", "core2", package=NUMPY).endswith("That build needs Python <3.15.")
