"""x86 decoders, and binutils as the truth about them."""

import re
from importlib import import_module

import pytest

from gdbext.isa.x86 import BITNESS
from gdbext.isa.x86.architecture import X86
from tests.support import conda, process
from tests.support.architectures import ARCHITECTURES

DECODERS = {"iced": "IcedDecoder", "fallback": "FallbackDecoder"}


def architectures(decoder):
    if decoder == "iced":
        pytest.importorskip("iced_x86", reason="iced-x86 has no wheel for this host")
    make = getattr(import_module(f"gdbext.isa.x86.{decoder}"), DECODERS[decoder])
    return {name: X86(name, make(bitness)) for name, bitness in BITNESS.items()}


@pytest.fixture(scope="session", params=DECODERS)
def x86(request):
    """The architectures by name, once with each decoder."""
    return architectures(request.param)


@pytest.fixture(scope="session")
def iced():
    return architectures("iced")


@pytest.fixture(scope="session")
def fallback():
    return architectures("fallback")


class Binutils:
    def __init__(self, tool, folder):
        self.tool = tool
        self.object = folder / "code.o"

    def run_assembler(self, source, arch):
        return process.run(self.tool("as"), f"--{BITNESS[arch]}", "-o", self.object, input=source + "\n")

    def accepts(self, source, arch="x86_64"):
        return self.run_assembler(source, arch).status == 0

    def listing(self, source, arch="x86_64", syntax="att"):
        """The address, bytes and text of each instruction, as objdump has them."""
        self.run_assembler(source, arch).check()
        printed = process.run(self.tool("objdump"), "-dwz", f"-M{syntax}", self.object).check().stdout
        lines = re.findall(r"(?m)^ *(\w+):\t([0-9a-f ]+)\t([^#\n]*)", printed)
        return [(int(at, 16), bytes.fromhex(data), " ".join(text.split())) for at, data, text in lines]

    def assemble(self, source, arch="x86_64"):
        return b"".join(data for _, data, _ in self.listing(source, arch))


@pytest.fixture
def binutils(tmp_path):
    return Binutils(ARCHITECTURES["x86_64"].tool, tmp_path)


@pytest.fixture
def recent_binutils(tmp_path):
    """A release that knows APX and AVX10.2."""
    prefix = conda.environment("binutils-2.46", "binutils_impl_linux-64=2.46")
    return Binutils(lambda name: prefix / "bin" / f"x86_64-conda-linux-gnu-{name}", tmp_path)
