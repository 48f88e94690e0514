"""Installed as users install it, away from the checkout, gdbext explains a real crash."""

import shutil
import sys

import pytest
import uv

from tests.support import cache, gdb, process, tools
from tests.support.paths import ROOT

pytestmark = pytest.mark.wide


def slow(*command, **options):
    return process.run(*command, timeout=cache.INSTALL_TIMEOUT, **options).check()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The package's files as they are now, committed or not."""
    copy = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "gdbext", copy / "gdbext", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(project, tmp_path_factory):
    """Built by way of the source distribution, so that it is tested too."""
    dist = tmp_path_factory.mktemp("dist")
    slow(sys.executable, "-m", "build", "--outdir", dist, project)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(project):
    git = [tools.require("git"), "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Test"]):
        slow(*git, *command)
    return f"git+{project.as_uri()}"


def with_pip(source, prefix):
    slow(sys.executable, "-m", "venv", prefix)
    slow(prefix / "bin" / "pip", "install", source)
    return prefix / "bin" / "gdbext"


def with_uv_tool(source, prefix):
    places = {"UV_TOOL_DIR": prefix / "tools", "UV_TOOL_BIN_DIR": prefix / "bin"}
    slow(uv.find_uv_bin(), "tool", "install", "--python", sys.executable, source, env=places)
    return prefix / "bin" / "gdbext"


@pytest.mark.parametrize("python", ["3.10", "3.14"])
@pytest.mark.parametrize(
    "host",
    [
        *(f"{arch}-{libc}" for arch in ("x86_64", "aarch64") for libc in ("manylinux_2_28", "unknown-linux-musl")),
        "aarch64-apple-darwin",
    ],
)
def test_every_host_installs_it_from_wheels_alone(host, python):
    target = ["--only-binary=:all:", "--python-platform", host, "--python-version", python]
    resolved = slow(uv.find_uv_bin(), "pip", "compile", *target, ROOT / "pyproject.toml").stdout
    assert ("iced-x86==" in resolved) == host.startswith("x86_64")
    assert ("pystack==" in resolved) == host.startswith("x86_64")


@pytest.mark.parametrize("python", ["3.10", "3.14"])
def test_the_extra_for_pythons_frames_has_wheels_for_arm_servers(python):
    target = ["--only-binary=:all:", "--python-platform", "aarch64-manylinux_2_28", "--python-version", python]
    assert (
        "pystack=="
        in slow(uv.find_uv_bin(), "pip", "compile", *target, "--extra=python", ROOT / "pyproject.toml").stdout
    )


@pytest.mark.parametrize("source", ["wheel", "git_url"])
@pytest.mark.parametrize("installer", [with_pip, with_uv_tool])
def test_an_installed_gdbext_explains_a_crash(request, tmp_path, example_core, installer, source):
    program = installer(request.getfixturevalue(source), tmp_path / "installed")
    # Only now, so that the installers had the user's configuration and caches.
    home = request.getfixturevalue("home")
    user = {"cwd": home, "env": {"PATH": "/usr/bin:/bin"}}
    debugger = gdb.program_for()

    process.run(program, "install", "--gdb", debugger, **user).check()
    assert list((tmp_path / "installed").rglob("gdbext/schema.json"))
    assert str(tmp_path / "installed") in (home / ".gdbinit").read_text()
    process.run(program, "doctor", "--gdb", debugger, **user).check()
    in_gdb = process.run(debugger, "-batch", example_core.program, example_core, "-ex", "explain-sigill --json", **user)
    in_shell = process.run(program, "explain", "--json", example_core, **user)
    for report in (in_gdb.json, in_shell.json):
        assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx512bw", "avx512vl"])
