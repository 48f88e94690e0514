"""Fixtures and markers for every test. The plain helpers are in tests/support/."""

import functools
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from gdbext import api  # noqa: E402
from tests.support import crash, gdb, json_output, parity, process  # noqa: E402
from tests.support.architectures import ARCHITECTURES  # noqa: E402
from tests.support.build import Builder  # noqa: E402

_OTHER_GDBS = [pytest.param(number, marks=pytest.mark.wide, id=f"gdb-{number}") for number in gdb.VERSIONS]


def pytest_configure():
    crash.OBSERVERS.append(parity.check)
    process.OBSERVERS.append(json_output.check_text)
    api.to_dict = functools.wraps(api.to_dict)(json_output.checked_to_dict)
    # A developer's own settings must not change what the tests see.
    for name in ("GDBEXT_PYTHON", "GDBEXT_DEBUG", "NO_COLOR"):
        os.environ.pop(name, None)
    # A shell starts background jobs with these ignored, and every program under test would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("native_x86") and not ARCHITECTURES["x86_64"].native:
        pytest.skip("runs x86 code without an emulator")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("build"))


@pytest.fixture(scope="session")
def example_core(build, tmp_path_factory):
    """qemu's core of the example on a Broadwell, which has no AVX-512. Shared: do not change it."""
    return crash.under_qemu(build.example(), tmp_path_factory.mktemp("example"), cpu="Broadwell")


@pytest.fixture(scope="session", params=[pytest.param(None, id="gdb"), *_OTHER_GDBS])
def any_gdb(request):
    """The system's gdb, and in `wide` runs each of the others. Those lack XML, and so cannot use qemu's stub."""
    return gdb.version(request.param) if request.param else gdb.program_for()


@pytest.fixture(scope="session")
def faulty(build):
    """Faults in `exponentiate` on every x86 CPU but Xeon Phi."""
    return build.program("avx512er.c", flags=["-gdwarf-4"])  # gdb 8.2 cannot read DWARF 5


@pytest.fixture(scope="session")
def faulty_core(faulty, tmp_path_factory):
    return crash.under_qemu(faulty, tmp_path_factory.mktemp("faulty"), cpu="Broadwell")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder in place of the user's."""
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return path
