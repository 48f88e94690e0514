"""`--gpu`, on what nvcc builds."""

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
