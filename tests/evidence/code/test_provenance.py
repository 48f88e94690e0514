"""Whose code a source file is, by its path."""

import os
import re

import pytest

from gdbext.evidence.code.provenance import Provenance, provenance
from tests.support import process, tools

OWN = """
/home/ann/app/main.cpp /home/ann/app/include/app.h /home/ann/app/lib/util.c /home/ann/cuda-demo/src/kernel.cu
/home/ann/go/src/example.com/app/main.go /go/src/app/main.go /usr/src/app/main.py /usr/local/src/app/main.c
/home/ann/app/bin/train.py /home/ann/app/src/bin/tool.rs /opt/app/job.py job.py src/main.c math/vector.c <stdin>
/share/lab/ann/job.py /home/ann/app/cuda/include/kernels.cuh /home/ann/bin/report C:\\app\\lib\\mixer.py
/mnt/external/app/main.c
"""
OTHERS = """
/usr/include/eigen3/Eigen/src/Core/Dot.h /usr/local/include/fmt/core.h /usr/aarch64-linux-gnu/include/stdio.h
/opt/conda/include/xtensor/xarray.hpp /home/ann/miniforge3/envs/ml/include/blas.h
/home/ann/.cargo/registry/src/index.crates.io-6f17d22bba15001f/memchr-2.7.4/src/lib.rs /usr/local/go/src/math/fma.go
/home/ann/go/pkg/mod/example.com/sum@v1.2.3/sum.go example.com/sum@v1.2.3/sum.go /srv/web/node_modules/sum/src/sum.cc
./nptl/pthread_kill.c ../sysdeps/x86_64/multiarch/strlen-avx2.S csu/libc-start.c /usr/src/debug/zlib-1.3/adler32.c
/srv/venv/lib/python3.12/site-packages/numpy/__init__.py /usr/lib/python3/dist-packages/six.py
/home/ann/app/third_party/eigen/Dot.h /home/ann/app/build/_deps/fmt-src/src/format.cc
/usr/local/cuda-12.4/include/cuda_fp16.h C:\\Python312\\Lib\\runpy.py D:\\anaconda3\\lib\\ctypes\\util.py
/opt/pycharm/plugins/python-ce/helpers/pydev/pydevd.py external/eigen/Dot.h /srv/eigen/Eigen/src/Fill.h
"""


@pytest.mark.parametrize("path", OWN.split())
def test_the_users_own(path):
    assert provenance(path) is Provenance.USER


@pytest.mark.parametrize("path", [*OTHERS.split(), "<frozen importlib._bootstrap>"])
def test_someone_elses(path):
    assert provenance(path) is not Provenance.USER


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_no_header_that_a_compiler_finds_by_itself_is_the_users(compiler, tmp_path):
    (tmp_path / "a.cc").write_text("#include <algorithm>\n#include <cmath>\n#include <thread>\n")
    listing = process.run(tools.require(compiler), "-M", "a.cc", cwd=tmp_path).check().stdout
    kinds = {provenance(os.path.normpath(path)) for path in re.findall(r"/\S+", listing)}
    assert kinds == {Provenance.TOOLCHAIN, Provenance.LIBRARY}


def test_this_python_and_its_packages_are_not_the_users():
    paths = (re.__file__, pytest.__file__)
    assert {provenance(path) for path in paths} == {Provenance.LIBRARY}


@pytest.mark.parametrize(
    ("mark", "file"), [("conda-meta/history", "include/a.h"), ("src/runtime/proc.go", "src/os/a.go")]
)
def test_an_installation_is_known_wherever_it_is(tmp_path, mark, file):
    (tmp_path / "installed" / mark).parent.mkdir(parents=True)
    (tmp_path / "installed" / mark).touch()
    assert provenance(str(tmp_path / "installed" / file)) is Provenance.LIBRARY
    assert provenance(str(tmp_path / "project" / file)) is Provenance.USER
