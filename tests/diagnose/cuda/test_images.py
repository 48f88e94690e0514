"""Cores in which the real driver returned 209 or 222, with libraries from the real nvcc loaded."""

import shutil
from dataclasses import replace

import pytest

from gdbext.cuda.errors import error_for
from gdbext.cuda.failure import CudaFailure
from gdbext.diagnose.explain import explain
from gdbext.elf.file import ElfFile
from gdbext.evidence.crash import Crash
from gdbext.evidence.targets.target import Origin
from tests.support import cli, crash, cuda, process, snippet, tools

with_nvidias_parts = pytest.mark.wide
LIBRARIES = {"libsass.so": "arch=compute_80,code=sm_80", "libptx.so": "arch=compute_75,code=compute_75"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kit, made = cuda.toolkit(), tmp_path_factory.mktemp("libraries")
    (made / "kernel.cu").write_text("static __global__ void fill(int *cell) { *cell = 1; } void *use = (void *)fill;\n")
    for name, code in LIBRARIES.items():
        flags = ["-shared", "-Xcompiler=-fPIC", f"-L{kit.lib}", "-gencode", code]
        process.run(kit.tool("nvcc"), *flags, "kernel.cu", "-o", name, cwd=made).check()
    return made


@pytest.fixture(scope="module")
def cores(build, folder):
    program = build.program("cuda_no_image.cc", flags=cuda.toolkit().driver_flags, compiler=tools.require("g++"))
    loaded = {"LD_PRELOAD": ":".join(str(folder / name) for name in LIBRARIES)}
    return {code: crash.natively(program, folder / str(code), args=[code], env=loaded) for code in (209, 222)}


def text_of(core, *options):
    return " ".join(cli.gdbext("explain", core, *options).stdout.split())


def report_for(code, files=(), **facts):
    failure = CudaFailure("text", error_for(code), **facts)
    local_files = tuple(ElfFile(str(path)) for path in files)
    return explain(replace(Crash("text", Origin.CORE, None), cuda=failure, local_files=local_files))


@with_nvidias_parts
def test_the_file_without_code_for_a_new_gpu_is_named(cores):
    text = text_of(cores[209], "--gpu", "12.0")
    assert "libsass.so has SASS for sm_80 and no PTX. For sm_120, the GPU is too new for it." in text
    assert "libptx.so" not in text and "libcuda.so.575.57.08 has" not in text
    advice = snippet.explained(cores[209], "--gpu", "sm_120")["advice"][0]
    assert "libsass.so with `-gencode arch=compute_120,code=sm_120`" in advice and "CUDA 12.8 or later" in advice


@with_nvidias_parts
def test_an_old_gpu_is_told_which_toolkits_still_build_for_it(cores):
    text = text_of(cores[209], "--gpu", "sm_61")
    assert text.count("the GPU is too old for it") == 2 and "older than 13.0" in text


@with_nvidias_parts
@pytest.mark.parametrize("code", [209, 222])
def test_no_file_is_blamed_when_all_fit(cores, code):
    text = text_of(cores[code], "--gpu", "sm_86")
    assert "None of the files" in text and "Rebuild" not in text


@with_nvidias_parts
def test_without_a_gpu_the_files_are_listed(cores):
    text = text_of(cores[209])
    assert "libsass.so has SASS for sm_80" in text and "PTX 8.8 for sm_75" in text and "--gpu" in text


@with_nvidias_parts
def test_ptx_newer_than_the_driver_names_the_driver_that_takes_it(folder):
    report = report_for(222, [folder / name for name in LIBRARIES], gpu="sm_86", driver="535.104.05")
    assert report.details["gpu code"].startswith("libptx.so has no SASS and PTX 8.8")
    assert "driver 575" in report.advice[0] and "CUDA 12.2 or older" in report.advice[0]
    assert "code=sm_86" in report.advice[1]


@with_nvidias_parts
def test_many_files_stay_on_one_screen(folder, tmp_path):
    copies = [shutil.copy(folder / "libsass.so", tmp_path / f"lib{n}.so") for n in range(30)]
    details = report_for(209, copies, gpu="sm_90").details
    assert len(details) <= 6 and details["other files"].startswith("26 more")


@with_nvidias_parts
@pytest.mark.parametrize(("name", "suspected"), [("libmine.so", True), ("libcublasLt.so.12", False)])
def test_a_part_that_does_not_fit_is_a_weak_suspect_and_none_in_nvidias_libraries(folder, name, suspected, tmp_path):
    kit = cuda.toolkit()
    for sm in (80, 90):
        flags = ["-c", "-Xcompiler=-fPIC", f"-Duse=use{sm}", f"-gencode=arch=compute_{sm},code=sm_{sm}"]
        process.run(kit.tool("nvcc"), *flags, folder / "kernel.cu", "-o", f"{sm}.o", cwd=tmp_path).check()
    process.run(tools.require("g++"), "-shared", "80.o", "90.o", "-o", name, cwd=tmp_path).check()
    report = report_for(209, [tmp_path / name], gpu="sm_86")
    assert ("in 1 of its 2 fat binaries" in report.details["gpu code"]) == suspected
    assert report.advice[-1].startswith("Only a part" if suspected else "None of the files")


def test_pytorchs_own_list_is_held_against_the_gpu():
    report = report_for(209, gpu="sm_120", built_for=("sm_50", "sm_90"))
    assert "too new" in report.details["gpu code"]
    assert "PyTorch build" in report.advice[0] and "TORCH_CUDA_ARCH_LIST=12.0" in report.advice[1]


def test_with_nothing_to_read_the_advice_says_how_to_find_out():
    advice = " ".join(report_for(209).advice)
    assert "--gpu" in advice and "cuobjdump" in advice
