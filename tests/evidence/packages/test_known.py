"""The table of known builds is well formed, and finds its rows by a package or by a file's name."""

import re

import pytest

from gdbext.cpu.features import catalogue, levels
from gdbext.evidence.packages import Package
from gdbext.evidence.packages.known import all_known_builds, known_builds_of, python_of

UMATH = "/venv/lib/python{}/site-packages/numpy/_core/_multiarray_umath.so"


def actions(package, path=None, arch="x86_64"):
    return [row.run for row in known_builds_of(arch, path, package)]


@pytest.mark.parametrize("row", all_known_builds(), ids=lambda row: f"{row.arch}-{row.packages.split()[0]}")
def test_a_row_is_well_formed_and_has_evidence(row):
    assert {*row.uses.split(), *row.needs.split()} <= {"*", *catalogue(row.arch), *levels(row.arch)}
    assert row.uses
    assert row.packages == row.packages.lower().replace("_", "-")
    assert all(re.fullmatch(r"(>=|<)\d+(\.\d+)*", bound) for bound in f"{row.releases} {row.python}".split())
    assert row.step.count("{}") == bool(row.run)
    assert row.ran or row.sources
    assert all(source.startswith("https://") for source in row.sources.split())


@pytest.mark.parametrize(
    ("version", "known"), [("2.3.5", False), ("2.4.0rc1", True), ("2.4.6", True), ("2.10.0", True), ("dev", False)]
)
def test_a_row_is_for_its_releases_only(version, known):
    assert actions(Package("numpy", version, "pip")) == ["install numpy<2.4"] * known


@pytest.mark.parametrize(
    "package",
    [
        Package("numpy", "2.4.6", "dpkg"),
        Package("numpy", "2.4.6", "pip", compiled=True),
        Package("numpy", "2.4.6", "pip", compiled=None),
        Package("numpy", "2.4.6", "pip", source=("git+https://example.org/numpy",)),
        Package("numpy-fork", "2.4.6", "pip"),
    ],
)
def test_someone_elses_build_has_no_row_whatever_its_files_are_called(package):
    assert actions(package, UMATH.format("3.11")) == []


def test_a_row_is_for_its_architecture_only():
    assert actions(Package("numpy", "2.4.6", "pip"), arch="riscv64") == []


@pytest.mark.parametrize(("python", "installs"), [("3.11", True), ("3.14", True), ("3.15", False)])
def test_a_release_is_not_offered_to_a_python_that_it_has_no_wheel_for(python, installs):
    assert actions(None, UMATH.format(python)) == ["install numpy<2.4"] * installs


@pytest.mark.parametrize(
    ("path", "python"),
    [
        ("_core.cpython-39-x86_64-linux-gnu.so", "3.9"),
        ("/usr/lib/python3.13t/site-packages/a.abi3.so", "3.13"),
        ("a-1.0-cp312-cp312-manylinux_2_28_x86_64.whl", "3.12"),
        ("a-1.0-cp38-abi3-manylinux_2_28_x86_64.whl", None),
        ("/usr/lib/python3/dist-packages/a.so", None),
    ],
)
def test_a_path_shows_the_version_of_python(path, python):
    assert python_of(path) == python
