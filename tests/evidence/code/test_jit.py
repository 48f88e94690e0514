"""Generated code has the name that its compiler gave to debuggers."""

import re
import shlex

import pytest

from tests.support import cli, crash, gdb, process, snippet, wheels

pytestmark = pytest.mark.native_x86

KERNELS = """
    .text
entry: jmp generated_kernel
    .type entry, @function
    .size entry, . - entry
generated_kernel: pxor %xmm2, %xmm3
    vexp2ps %zmm1, %zmm0
    ret
    .type generated_kernel, @function
    .size generated_kernel, . - generated_kernel
"""
NUMBA = """
import numba, numpy
@numba.njit(fastmath=True)
def axpy(a, x, y):
    return a * x + y
print(axpy(2.0, numpy.ones(64), numpy.ones(64)).sum())
"""


def compiler_and_object(build, arch="x86_64"):
    kernels = build.program(build.source(KERNELS, "kernels.s"), arch, flags=["-c", "-g0"])
    return build.program("jit_registers.c", arch, flags=["-gdwarf-4"]), kernels


def assert_named(report):
    location, usage = report["location"], report["vector_usage"]
    assert (location["function"], location["function_offset"], location["generated"]) == (
        "generated_kernel",
        "0x4",
        True,
    )
    assert (usage["bounds"], "xmm3" in usage["registers"]) == ("symbol", True)


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_a_core_and_a_traced_command_give_the_name(build, arch, tmp_path):
    program, kernels = compiler_and_object(build, arch)
    assert_named(snippet.explained(crash.natively(program, tmp_path, args=[kernels])))
    assert_named(cli.gdbext("run", "--json", "-o", "/dev/stdout", "--", program, kernels, cwd=tmp_path).json)


def test_the_name_is_the_one_in_gdbs_backtrace(build, any_gdb):
    program, kernels = compiler_and_object(build)
    result = gdb.batch(f"run {kernels}", "bt 1", "explain-sigill --json", program=program, gdb=any_gdb)
    assert re.search(r"^#0 .* in generated_kernel ", result.stdout, re.MULTILINE)
    assert_named(result.json)


@pytest.mark.parametrize(("damage", "name"), [("circle", "generated_kernel"), ("cut", None), ("wild", None)])
def test_a_damaged_list_costs_at_most_the_name(build, damage, name, monkeypatch, tmp_path):
    monkeypatch.setattr(crash, "OBSERVERS", [])  # they open the core in gdb, which follows a circle for ever
    program, kernels = compiler_and_object(build)
    report = snippet.explained(crash.natively(program, tmp_path, args=[kernels, damage]))
    assert (report["missing"], report["location"]["function"]) == (["avx512er"], name)


@pytest.mark.wide
@pytest.mark.parametrize(
    ("name", "features", "blamed"),
    [("generic", "+fma4,+avx", "NUMBA_CPU_FEATURES"), ("bdver2", "", "NUMBA_CPU_NAME")],
)
def test_numba_forced_to_fma4(name, features, blamed, tmp_path):
    python = wheels.python("numba", "numba==0.68.1")
    env = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "OPENBLAS_NUM_THREADS": "1"}
    if process.run(python, "-c", NUMBA, env=env, cwd=tmp_path).status == 0:
        pytest.skip("this CPU runs FMA4")
    core = crash.natively(python, tmp_path / "cores", args=["-c", NUMBA], env=env)
    report = snippet.explained(core)
    core.path.unlink()
    assert report["missing"] == ["fma4"]
    assert re.search(r"__main__::axpy|array_expr", report["location"]["function"])
    assert shlex.split(re.findall(r"`([^`]+)`", report["advice"][0])[0]) == ["unset", blamed]
    assert process.run(python, "-c", NUMBA, env={**env, blamed: None}).check().stdout == "192.0\n"
