"""NVIDIA's real toolkit, driver and debugger, from conda-forge. None of them needs a GPU to start."""

import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import conda

# The driver is pinned, because tests/programs/cuda_divert.h depends on how its entry points are made.
_SPECS = (
    "cuda-gdb=12.9.79",
    "cuda-compat=12.9.1",
    *(f"cuda-{part}=12.9" for part in ("nvcc-tools", "nvcc-dev_linux-64", "nvvm-impl", "cuobjdump", "nvdisasm")),
    *(f"cuda-{part}=12.9" for part in ("cudart-dev", "cudart-static", "driver-dev")),
)


@dataclass(frozen=True)
class Toolkit:
    prefix: Path

    def tool(self, name):
        return self.prefix / "bin" / name

    @property
    def include(self):
        return self.prefix / "targets" / "x86_64-linux" / "include"

    @property
    def lib(self):
        return self.prefix / "targets" / "x86_64-linux" / "lib"

    @property
    def driver(self):
        """The folder of libcuda.so.1."""
        return self.prefix / "cuda-compat"

    @property
    def driver_flags(self):
        """For gcc, to build a program against the driver."""
        return [f"-I{self.include}", f"-L{self.driver}", f"-Wl,-rpath,{self.driver}", "-lcuda"]


@cache
def toolkit():
    if platform.machine() != "x86_64":
        pytest.skip("these builds of NVIDIA's tools are for x86-64")
    return Toolkit(conda.environment("cuda-12.9", *_SPECS))
