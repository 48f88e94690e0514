"""`--gpu`, on what nvcc builds."""

import shutil

import pytest

from gdbext import api
from tests.support import cuda, process

pytestmark = pytest.mark.wide


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A library with one fat binary for each `code`."""
    folder = tmp_path_factory.mktemp("gpu")

    def compiled(code):
        source, output = folder / f"{code}.cu", folder / f"{code}.o"
        source.write_text(f"__global__ void fill_{code}(int *cell) {{ *cell = 1; }}\n")
        flags = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}", "-Xcompiler=-fPIC"]
        if not output.exists():
            process.run(cuda.toolkit().tool("nvcc"), "-c", *flags, source, "-o", output).check()
        return output

    def linked(*codes):
        output = folder / f"lib{'-'.join(codes)}.so"
        process.run("gcc", "-shared", *map(compiled, codes), "-o", output).check()
        return output

    return linked


@pytest.mark.parametrize(
    ("codes", "gpu", "verdict", "without_code"),
    [
        (["sm_80"], "sm_86", "runs", 0),
        (["sm_80"], "sm_75", "faults", 1),
        (["sm_80"], "sm_90", "faults", 1),
        (["compute_80"], "sm_90", "runs", 0),
        (["sm_80", "compute_80"], "sm_90", "faults", 1),
        (["sm_80", "sm_90a"], "sm_80", "unsure", 1),
    ],
)
def test_each_fat_binary_must_have_code_for_the_gpu(library, codes, gpu, verdict, without_code):
    scan = api.scan(library(*codes), "x86-64", gpu=gpu)
    assert (scan.verdict, scan.files[0].cuda.without_code) == (verdict, without_code)
    assert (f"code={gpu}" in " ".join(scan.advice)) == (verdict != "runs")


def test_without_a_gpu_the_code_is_only_listed(library):
    report = api.to_dict(api.scan(library("sm_80", "compute_80"), "x86-64"))
    assert report["verdict"] == "runs"
    assert report["files"][0]["cuda"] == {"sass": ["sm_80"], "ptx": ["sm_80"], "fat_binaries": 2, "without_code": None}


def test_ptx_alone_is_said_to_depend_on_the_driver(library):
    assert (
        "needs a driver that compiles PTX 8.8"
        in api.scan(library("compute_80"), "x86-64", gpu="9.0").files[0].warnings[0]
    )


@pytest.mark.parametrize(("code", "verdict"), [("compute_80", "unsure"), ("sm_80", "faults")])
def test_relocatable_ptx_may_be_linked_again_by_the_driver(tmp_path, code, verdict):
    source, output = tmp_path / "fill.cu", tmp_path / "libfill.so"
    source.write_text("__global__ void fill(int *cell) { *cell = 1; }\n")
    flags = ["-rdc=true", "-Xcompiler=-fPIC", *(f"-gencode=arch=compute_80,code={c}" for c in {"sm_80", code})]
    nvcc = cuda.toolkit().tool("nvcc")
    process.run(nvcc, "-c", *flags, source, "-o", tmp_path / "fill.o").check()
    process.run(nvcc, "-dlink", "--cudadevrt=none", *flags, tmp_path / "fill.o", "-o", tmp_path / "link.o").check()
    process.run("gcc", "-shared", tmp_path / "fill.o", tmp_path / "link.o", "-o", output).check()
    assert api.scan(output, "x86-64", gpu="sm_90").verdict == verdict


def test_a_package_may_pick_another_build_for_the_gpu(library, tmp_path):
    for name, code in (("libk_cuda11.so", "sm_80"), ("libk_cuda12.so", "sm_90")):
        shutil.copy(library(code), tmp_path / name)
    assert api.scan(tmp_path, "x86-64", gpu="sm_90").verdict == "faults"
    (tmp_path / "__init__.py").touch()
    assert api.scan(tmp_path, "x86-64", gpu="sm_90").verdict == "unsure"
