"""`catch-cuda-error`, with NVIDIA's real driver, runtime and debugger."""

import json
import re

import pytest

from tests.support import cuda, gdb, process

pytestmark = pytest.mark.wide

STICKY = ("cuMemFree_v2", "700")
ASK = "python import json, _gdbext_ingdb.engine as e; print(json.dumps(e.answers.answer('cuda_catch', [])))"
COUNT_HITS = (
    "python from _gdbext_ingdb.cuda.watch import _Point as P; hits = []; "
    "P.stop = (lambda stop: lambda self: hits.append(1) or stop(self))(P.stop)"
)
RUNTIME_PROGRAM = """
#include <cuda_runtime_api.h>
__attribute__((noinline)) int cudaOfTheUsersOwn(void) { __asm__(""); return 7; }
int main(void) {
    void *memory;
    cudaOfTheUsersOwn();
    return cudaMalloc(&memory, 1);
}
"""
RUNTIME_LAUNCH = """
#include <cuda_runtime_api.h>
void blur(void) {}
int main(void) { return cudaLaunchKernel(blur, (dim3){1, 1, 1}, (dim3){1, 1, 1}, 0, 0, 0); }
"""


@pytest.fixture(scope="module")
def launcher(build):
    return build.program("cuda_launches.cc", flags=[*cuda.toolkit().driver_flags, "-pthread"], compiler="g++")


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """The real driver, less the name of the function that older ones lack."""
    folder = tmp_path_factory.mktemp("old-driver")
    driver = (cuda.toolkit().driver / "libcuda.so.1").read_bytes()
    (folder / "libcuda.so.1").write_bytes(driver.replace(b"cuLogsRegisterCallback\0", b"xxLogsRegisterCallback\0"))
    yield folder
    (folder / "libcuda.so.1").unlink()


def runtime_program(build, linking, text=RUNTIME_PROGRAM):
    kit = cuda.toolkit()
    shared = [f"-L{kit.lib}", f"-Wl,-rpath,{kit.lib}", "-lcudart"]
    static = [kit.lib / "libcudart_static.a", "-ldl", "-lrt", "-pthread"]
    flags = {"shared": shared, "static": static, "stripped": [*static, "-s"]}[linking]
    return build.program(build.source(text), flags=[f"-I{kit.include}", *flags])


def driver_in(folder):
    return f"set environment LD_LIBRARY_PATH {folder}"


def stops(result):
    assert "Python Exception" not in result.output
    return re.findall(r"^(\w+) failed with (\d+) ", result.stdout, re.MULTILINE)


def answers(result):
    return [json.loads(line)["answer"] for line in result.stdout.splitlines() if line.startswith('{"answer"')]


@pytest.mark.parametrize("version", [None, "10.2", "18.1"])
def test_it_stops_before_the_abort_in_every_run_until_it_is_turned_off(launcher, version):
    commands = ("catch-cuda-error", "run", "bt", "set disable-randomization off", "run", "catch-cuda-error off", "run")
    result = gdb.batch(*commands, program=launcher, gdb=version and gdb.version(version))
    assert stops(result) == [STICKY] * 2
    assert " in main " in result.stdout
    assert "SIGABRT" not in result.stdout.partition("No longer")[0] and "SIGABRT" in result.stdout


def test_it_can_be_given_and_taken_back_while_the_driver_is_loaded(launcher):
    start = ("break kernel", "run", "delete", "catch-cuda-error")
    assert stops(gdb.batch(*start, "continue", program=launcher)) == [STICKY]
    result = gdb.batch(*start, "catch-cuda-error off", "continue", program=launcher)
    assert stops(result) == [] and "SIGABRT" in result.stdout


def test_the_last_launches_are_known_at_the_stop_and_at_the_abort(launcher):
    commands = (ASK, "catch-cuda-error --launches 3", "run 2", ASK, "continue", ASK, "continue", ASK)
    result = gdb.batch(*commands, program=launcher)
    launches = ["_Z5scalePf", "sum", "sum"]
    assert answers(result) == [
        None,
        {"code": 700, "call": "cuMemFree_v2", "launches": launches},
        {"code": None, "call": None, "launches": launches},
        None,
    ]
    assert "Suspects, oldest first: scale(float*); sum; sum\n" in result.stdout


def test_successful_calls_pass_no_breakpoint_where_the_driver_has_a_log(launcher):
    def hits(options):
        result = gdb.batch(
            f"catch-cuda-error {options}", COUNT_HITS, "run 300", "python print(len(hits))", program=launcher
        )
        assert stops(result) == [STICKY]
        return int(result.stdout.split()[-1])

    assert hits("") < 50 < 600 < hits("--by-name")


def test_a_driver_without_the_callback_gets_breakpoints_by_name(launcher, old_driver):
    result = gdb.batch(driver_in(old_driver), "catch-cuda-error --launches 9", "run", "bt 1", ASK, program=launcher)
    assert answers(result) == [{"code": 700, "call": "cuMemFree_v2", "launches": ["fill", "_Z5scalePf", "sum"]}]
    assert re.search(r"^#0 .*main ", result.stdout, re.MULTILINE)


def test_it_works_in_cuda_gdb(launcher):
    result = gdb.batch("catch-cuda-error", "run", program=launcher, gdb=cuda.toolkit().tool("cuda-gdb"))
    assert stops(result) == [STICKY]


def test_it_follows_an_exec(launcher):
    assert stops(gdb.batch("catch-cuda-error", f"run {launcher}", program="/usr/bin/env")) == [STICKY]


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_an_error_that_reaches_no_driver_is_caught_in_the_runtime(build, linking):
    program = runtime_program(build, linking)
    if process.run(program).status != 35:
        pytest.skip("this machine has a driver")
    assert stops(gdb.batch("catch-cuda-error", "run", "continue", program=program)) == [("cudaMalloc", "35")]


@pytest.mark.parametrize("linking", ["shared", "static", "stripped"])
def test_a_drivers_error_below_the_runtime_stops_once_and_leaves_the_program_unchanged(build, linking):
    commands = (driver_in(cuda.toolkit().driver), "catch-cuda-error", "run", "continue", "print $_exitcode")
    result = gdb.batch(*commands, program=runtime_program(build, linking), env={"CUDA_VISIBLE_DEVICES": ""})
    assert stops(result) == [("cuInit", "100")]
    assert "$1 = 100" in result.stdout


def test_a_launch_through_the_runtime_is_named_after_its_function(build):
    program = runtime_program(build, "shared", RUNTIME_LAUNCH)
    assert "first: blur\n" in gdb.batch("catch-cuda-error --launches 1", "run", program=program).stdout


def test_a_run_in_which_there_was_nothing_to_watch_says_so():
    assert "saw no CUDA driver" in gdb.batch("catch-cuda-error", "run", program="/bin/true").stdout


@pytest.mark.parametrize("arguments", ["--launches", "--launches -1", "--launches many", "maybe"])
def test_wrong_arguments_get_one_line(arguments):
    result = gdb.batch(f"catch-cuda-error {arguments}", "quit $gdbext_status")
    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
