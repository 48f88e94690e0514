"""The step that a row of known builds gives, on constructed evidence."""

import re

import pytest

from gdbext.cpu.lookup import resolve_cpu
from gdbext.diagnose.advice.data import expanded
from gdbext.diagnose.advice.known import known_builds
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import worded
from gdbext.evidence.packages import Package
from gdbext.evidence.packages.known import all_known_builds
from tests.support import cli

NUMPY = Package("numpy", "2.4.6", "pip")
UMATH = "_multiarray_umath.cpython-311-x86_64-linux-gnu.so"

AGAIN = "--force-reinstall --no-deps"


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
        ("", f"pip uninstall -y polars && pip install polars-lts-cpu==1.20.0 {AGAIN}"),
        ("uv", f"uv pip uninstall polars && uv pip install polars-lts-cpu==1.20.0 {AGAIN}"),
        ("poetry", "poetry remove polars && poetry add polars-lts-cpu==1.20.0"),
    ],
)
def test_a_variant_replaces_the_package_with_the_users_own_installer(tool, command):
    assert commands("avx", "nehalem", package=Package("polars", "1.20.0", "pip", tool)) == [command]


def test_pasted_text_has_no_version_to_keep():
    assert commands("avx", "nehalem", "polars.abi3.so") == [
        f"pip uninstall -y polars && pip install polars-lts-cpu {AGAIN}"
    ]


def test_a_build_that_would_fault_too_is_not_offered():
    assert step("avx", "core2", "polars.abi3.so") == ""


def test_what_the_other_build_needs_is_said_only_where_it_is_in_doubt():
    assert "x86-64-v2" in step("avx", None, "polars.abi3.so")
    assert "needs" not in step("avx", "nehalem", "polars.abi3.so")
    assert step("sse4_1", "core2", package=NUMPY).endswith("That build needs Python <3.15.")


@pytest.mark.parametrize("row", all_known_builds(), ids=lambda row: f"{row.arch}-{row.packages.split()[0]}")
def test_each_row_gives_a_short_step_for_some_crash(row):
    first = re.match(r">=(\S+)", row.releases)
    manager = row.managers.partition(" ")[0]
    package = Package(row.packages.split()[0], first[1] if first else "0", manager) if manager else None
    file = row.files.partition(" ")[0].rstrip("$")
    names = expanded(row.arch, "x86-64-v3" if row.uses == "*" else row.uses)
    steps = {step(name, None, file, package, row.arch) for name in names}
    (text,) = (text for text in steps if text.startswith(row.step.partition("{}")[0]))
    assert len(text) < 3 * 95


@pytest.mark.parametrize(("cpu", "words"), [("nehalem", "[rtcompat]"), ("core2", "a build from source")])
def test_the_first_row_that_the_cpu_runs_is_chosen(cpu, words):
    assert words in step("avx", cpu, package=Package("polars-runtime-32", "2.2.0", "pip"))


def test_an_installer_without_the_command_is_not_told_that_no_build_exists():
    bun = Package("bun", "1.3.14", "npm")
    assert commands("avx2", "nehalem", package=bun) == ["npm install bun@latest"]
    assert step("avx2", "nehalem", package=bun._replace(tool="yarn dependency")) == ""
    assert "no build" in step("avx2", "core2", package=bun)


def test_a_wheel_that_only_looks_compiled_in_place_keeps_a_step_that_holds_either_way():
    paddle = Package("paddlepaddle", "3.3.1", "pip", compiled=None)
    assert commands("avx", "nehalem", package=paddle) == ["-DWITH_AVX=OFF"]
    assert step("avx", "nehalem", package=paddle._replace(compiled=True)) == ""


@pytest.mark.parametrize(
    ("file", "known"),
    [
        ("/usr/bin/mongod", True),
        ("mongod", True),
        ("/usr/bin/mongodump", False),
        ("/opt/mongod/libother.so", False),
        ("/usr/lib/postgresql/16/lib/vector.so", True),
        ("/home/me/lib/vector.so", False),
    ],
)
def test_a_file_without_a_package_is_known_by_its_whole_name(file, known):
    assert bool(step("avx", "nehalem", file)) == known


def test_pasted_text_on_a_generic_virtual_cpu_gets_the_hypervisors_setting_before_an_older_server():
    text = (
        "traps: mongod[584] trap invalid opcode ip:55f02af3b1e0 sp:7ffe7ff181c0 error:0 in mongod[55f02aa00000+61800]\n"
        "=> 0x55f02af3b1e0 <main+4>:\tvpxor  %xmm0,%xmm0,%xmm0\n"
    )
    first, second, *_ = cli.gdbext("explain", "--json", "--cpu", "qemu64", "-", input=text).json["advice"]
    assert "host-passthrough" in first
    assert "`mongo:4.4`" in second
