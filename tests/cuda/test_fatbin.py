"""Listings against cuobjdump's."""

import random
import re

import pytest

from gdbext.cuda.fatbin import fat_binaries_at
from gdbext.cuda.targets import Fit, GpuTarget
from tests.support import cuda, process, tools, wheels

pytestmark = pytest.mark.wide

CODES = [("75", "sm_75"), ("80", "compute_80"), ("90a", "sm_90a"), ("90a", "compute_90a"), ("100f", "compute_100f")]
GENCODES = [f"-gencode=arch=compute_{arch},code={code}" for arch, code in CODES]


def compiled(folder, *flags):
    source, output = folder / "kernel.cu", folder / "kernel.out"
    source.write_text("__global__ void fill(int *cell) { *cell = 1; }\n")
    process.run(cuda.toolkit().tool("nvcc"), *flags, source, "-o", output).check()
    return output


def ours(path):
    return [(str(image.target), image.ptx) for binary in fat_binaries_at(str(path)) for image in binary.images]


def cuobjdumps(path):
    text = process.run(cuda.toolkit().tool("cuobjdump"), "-all", path).check().stdout
    found = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = (\w+)\ncode version = \[(\d+),(\d+)\]", text)
    assert found
    return [(arch, (int(major), int(minor)) if kind == "ptx" else None) for kind, arch, major, minor in found]


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("bare"), "-fatbin", *GENCODES)


@pytest.mark.parametrize(
    "flags",
    [
        "-c -no-compress",
        "-c -Xfatbin=-compress-all -compress-mode=speed",
        "-shared -Xcompiler=-fPIC -cudart=none -Xfatbin=-compress-all -compress-mode=size",
        "-lib -rdc=true",
    ],
)
def test_nvccs_output_is_listed_as_cuobjdump_lists_it(flags, tmp_path):
    tools.require("g++")
    path = compiled(tmp_path, *flags.split(), *GENCODES, f"-L{cuda.toolkit().lib}")
    assert ours(path) == cuobjdumps(path)


def test_a_bare_fat_binary_is_listed_as_cuobjdump_lists_it(bare):
    assert ours(bare) == cuobjdumps(bare)


def test_nvidias_wheel_is_listed_as_cuobjdump_lists_it():
    prefix = wheels.python("nvjpeg", "nvidia-nvjpeg-cu12==12.4.0.76").parent.parent
    (library,) = prefix.glob("lib/*/site-packages/nvidia/nvjpeg/lib/libnvjpeg.so.12")
    assert ours(library) == cuobjdumps(library)
    assert all(binary.complete for binary in fat_binaries_at(str(library)))


@pytest.mark.parametrize("arch", ["sm_61", "sm_90", "sm_90a", "sm_100", "sm_120a"])
def test_a_cubin_is_its_own_only_image(arch, tmp_path):
    assert ours(compiled(tmp_path, "-cubin", f"-arch={arch}")) == [(arch, None)]


def test_a_file_that_is_cut_short_is_never_said_to_lack_code(bare, tmp_path):
    data, cut = bare.read_bytes(), tmp_path / "cut"
    for size in range(0, len(data), 53):
        cut.write_bytes(data[:size])
        assert not any(binary.fit(GpuTarget(120)).fails for binary in fat_binaries_at(str(cut)))
    assert [binary.fit(GpuTarget(61)) for binary in fat_binaries_at(str(bare))] == [Fit.GPU_TOO_OLD]


def test_damage_never_raises_or_invents_fat_binaries(bare, tmp_path):
    chance, damaged = random.Random(1), tmp_path / "damaged"
    for _ in range(300):
        data = bytearray(bare.read_bytes())
        for _ in range(4):
            data[chance.randrange(96)] = chance.choice([0, 1, 0x80, 0xFF])
        damaged.write_bytes(data)
        assert len(fat_binaries_at(str(damaged))) <= 1
