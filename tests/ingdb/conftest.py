"""What the tests of gdb's commands share."""

import pytest

from tests.support import crash, gdb

_OTHER_VERSIONS = [pytest.param(number, marks=pytest.mark.wide, id=f"gdb-{number}") for number in gdb.VERSIONS]


@pytest.fixture(scope="session", params=[pytest.param(None, id="gdb"), *_OTHER_VERSIONS])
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
