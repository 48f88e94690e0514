"""explain-sigill on each kind of target."""

import subprocess

import pytest

from tests.support import crash, gdb, process, remote, wheels
from tests.support.in_gdb import assert_explains_exponentiate, line_of
from tests.support.paths import PROGRAMS

EXPLAIN = "explain-sigill --json"


@pytest.fixture(params=["x86_64-dynamic", "x86_64-static", "i386-dynamic", "i386-static"])
def program(request, build):
    arch, linking = request.param.split("-")
    return build.program("avx512er.c", arch, flags=["-gdwarf-4", *(["-static"] if linking == "static" else [])])


def check(report, program, origin):
    assert_explains_exponentiate(report)
    assert (report["arch"], report["origin"], report["cpu"]["source"]) == (program.arch, origin, "glibc")
    location = report["location"]
    assert location["file"] == str(program)
    assert location["source_file"] == str(PROGRAMS / "avx512er.c")
    assert location["source_line"] == line_of(PROGRAMS / "avx512er.c", "vexp2ps")
    assert location["loading"] is False


@pytest.mark.native_x86
def test_a_live_process(program, any_gdb):
    check(gdb.batch("run", EXPLAIN, program=program, gdb=any_gdb).json, program, "process")


@pytest.mark.native_x86
def test_an_attached_process(build, any_gdb):
    program = build.program("worker_faults.c", flags=["-pthread", "-gdwarf-4"])
    with subprocess.Popen([program, "wait"], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            commands = [f"attach {child.pid}", EXPLAIN, "set var go = 1", "continue", EXPLAIN, "kill"]
            waiting, crashed = gdb.batch(*commands, gdb=any_gdb).json_lines
        finally:
            child.kill()
    assert waiting["verdict"] == "no-fault"
    assert_explains_exponentiate(crashed)


@pytest.mark.native_x86
def test_through_gdbserver(program, any_gdb):
    with remote.gdbserver(program) as connect:
        check(gdb.batch(connect, "continue", EXPLAIN, program=program, gdb=any_gdb).json, program, "remote")


def test_through_qemus_stub_the_cpu_is_the_emulated_one(program):
    with remote.qemu_stub(program, cpu="Nehalem") as connect:
        report = gdb.batch(connect, "continue", EXPLAIN, program=program).json
    check(report, program, "remote")
    assert "sse4_2" in report["cpu"]["features"]
    assert "avx" not in report["cpu"]["features"]


@pytest.mark.parametrize("server", ["qemu", pytest.param("gdbserver", marks=pytest.mark.native_x86)])
def test_a_remote_program_without_glibc_is_not_given_the_hosts_cpu(build, server):
    source = build.source('void _start(void) { __asm__("vexp2ps %zmm1, %zmm0"); }')
    program = build.program(source, flags=["-nostdlib", "-static"])
    with remote.qemu_stub(program, cpu="Nehalem") if server == "qemu" else remote.gdbserver(program) as connect:
        report = gdb.batch(connect, "continue", EXPLAIN, program=program).json
    assert (report["verdict"], report["unknown"]) == ("needs-extension", ["avx512er"])
    assert report["cpu"] is None or report["cpu"]["source"] == "auxv"


@pytest.mark.native_x86
@pytest.mark.parametrize("dump", [crash.by_kernel, crash.by_gcore])
def test_a_native_core(program, dump, any_gdb, tmp_path):
    check(gdb.batch(EXPLAIN, core=dump(program, tmp_path), gdb=any_gdb).json, program, "core")


def test_qemus_core(program, any_gdb, tmp_path):
    core = crash.under_qemu(program, tmp_path, cpu="Nehalem")
    report = gdb.batch(EXPLAIN, core=core, gdb=any_gdb).json
    assert_explains_exponentiate(report)
    assert (report["arch"], report["cpu"]["source"]) == (program.arch, "glibc")
    assert "avx" not in report["cpu"]["features"]


@pytest.mark.parametrize("cpu", ["Broadwell", "EPYC-Milan"])
def test_the_example_lacks_avx512bw_and_avx512vl_while_loading(build, cpu):
    program = build.example()
    with remote.qemu_stub(program, cpu=cpu) as connect:
        report = gdb.batch(connect, "continue", EXPLAIN, program=program).json
    assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx512bw", "avx512vl"])
    assert report["instruction"]["text"] == "vmovdqu8 %ymm0,0x18(%rax)"
    assert (report["location"]["function"], report["location"]["loading"]) == ("frob_init", True)


def test_the_examples_core_is_explained_in_words(example_core, any_gdb):
    text = gdb.batch("explain-sigill", core=example_core, gdb=any_gdb).stdout
    for words in ("libfrob.so", "AVX-512", "vmovdqu8 %ymm0,0x18(%rax)", "frob_init", "What to do"):
        assert words in text
    assert "\x1b" not in text


def test_avx2_is_missing_on_sandy_bridge_whatever_reads_the_core(build, tmp_path):
    program = build.program(build.source('int main(void) { __asm__("vpaddd %ymm2, %ymm1, %ymm0"); }'))
    report = gdb.batch(EXPLAIN, core=crash.under_qemu(program, tmp_path, cpu="SandyBridge")).json
    assert (report["verdict"], report["missing"]) == ("missing-extension", ["avx2"])


@pytest.mark.native_x86
@pytest.mark.parametrize(
    ("when", "linked", "argument", "loading"),
    [
        ("constructor", True, "", True),
        ("constructor", False, "", True),
        ("used", False, "", False),
        ("destructor", False, "close", False),
        ("destructor", True, "exit", False),
    ],
    ids=["start-up", "dlopen", "main", "dlclose", "exit"],
)
def test_only_a_constructor_faults_while_loading(build, tmp_path, when, linked, argument, loading):
    library = build.library("plugin.c", flags=[f"-DWHEN={when}"])
    program = build.program("plugin_host.c", libraries=[library] if linked else [], flags=["-ldl"])
    env = {"LD_LIBRARY_PATH": library.path.parent}
    location = gdb.batch(f"run {argument}", EXPLAIN, program=program, env=env).json["location"]
    assert (location["function"], location["loading"]) == ("plugin_work", loading)


def test_the_instruction_is_in_the_users_flavour(faulty_core, any_gdb):
    report = gdb.batch("set disassembly-flavor intel", EXPLAIN, core=faulty_core, gdb=any_gdb).json
    assert report["instruction"]["text"] == "vexp2ps zmm0,zmm1"


@pytest.mark.wide
@pytest.mark.native_x86
def test_numpy_told_to_use_skylake_kernels(tmp_path):
    python = wheels.python("numpy", "numpy==2.2.6")
    arguments = ["-c", "import numpy as n; a = n.ones((300, 300)); a @ a"]
    env = {"OPENBLAS_CORETYPE": "SkylakeX", "OPENBLAS_NUM_THREADS": "1"}
    with open("/proc/cpuinfo") as cpuinfo:
        if "avx512f" in cpuinfo.read():
            core = crash.under_qemu(python, tmp_path, cpu="Haswell", args=arguments, env=env)
        else:
            core = crash.natively(python, tmp_path, args=arguments, env=env)
    result = gdb.batch(EXPLAIN, "x/i $pc", core=core)
    report = result.json
    assert report["verdict"] == "missing-extension"
    assert report["missing"] and all(name.startswith("avx512") for name in report["missing"])
    assert "openblas" in report["location"]["file"]
    assert report["instruction"]["text"].split()[0] in result.stdout.splitlines()[-1]


@pytest.mark.native_x86
@pytest.mark.parametrize("move", ["set $pc = $pc + 6", "return"])
def test_a_fault_is_explained_after_the_pc_has_moved(faulty, move, any_gdb):
    report = gdb.batch("run", move, "explain-sigill --json", program=faulty, gdb=any_gdb).json
    assert_explains_exponentiate(report)
    assert report["instruction"]["address"] == report["signal"]["address"]
    assert any("The pc has moved" in warning for warning in report["warnings"])


def test_a_moved_pc_is_seen_where_the_stub_gives_no_address(faulty):
    with remote.qemu_stub(faulty, cpu="Haswell") as connect:
        report = gdb.batch(connect, "continue", "set $pc = $pc + 6", "explain-sigill --json", program=faulty).json
    assert_explains_exponentiate(report)
    assert any("The pc has moved" in warning for warning in report["warnings"])


@pytest.mark.native_x86
def test_stepping_off_a_breakpoint_does_not_move_the_fault(build, any_gdb):
    source = build.source('int main(void) { __asm__ volatile("ud2"); }')
    commands = ["set displaced-stepping on", "break *main", "run", "continue", "explain-sigill --json"]
    report = gdb.batch(
        *commands, program=build.program(source, flags=["-g0", "-fcf-protection=none"]), gdb=any_gdb
    ).json
    assert (report["instruction"]["text"], report["warnings"]) == ("ud2", [])


@pytest.mark.native_x86
@pytest.mark.parametrize("env", [{"PYTHONWARNINGS": "error"}, {"PYTHONDEVMODE": "1"}], ids=["error", "devmode"])
def test_pythons_warning_settings_have_no_effect(faulty, env, any_gdb):
    if process.run(any_gdb, "-nx", "-batch", "-ex", "python import gdb", env=env).status:
        pytest.skip("this gdb cannot load its own Python module with that setting, as gdb 10 cannot")
    commands = ["set gdbext cpu haswell", "continue", EXPLAIN, "vector-usage main", "catch-cuda-error off"]
    mark = "python gdb.write('loaded\\n', gdb.STDERR)"
    result = gdb.batch("break main", "run", mark, *commands, program=faulty, gdb=any_gdb, env=env)
    assert_explains_exponentiate(result.json)
    # gdb 13 prints tracebacks of its own as it starts.
    assert result.stderr.partition("loaded\n")[1:] == ("loaded\n", "")
