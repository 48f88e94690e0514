"""The faulting instruction is found wherever the signal went afterwards: live, in gdb on a core, and without gdb."""

import pytest

from tests.support import crash, gdb, process, remote, snippet, tools

EXPLAIN = "explain-sigill --json"
BELOW_HANDLERS = ["raised-again", "raised-on-return", "aborted", "alternate-stack", "thread"]
MARKER = "0x0f0e0d0c0b0a09080706050403020100"


@pytest.fixture(params=["x86_64", "i386"])
def program(build, request):
    return build.program("handlers.c", request.param, flags=["-pthread"])


def live(program, way, *commands, stops=1):
    return gdb.batch(f"run {way}", *["continue"] * (stops - 1), *commands, program=program)


def three_ways(program, way, folder, stops=1):
    core = crash.by_kernel(program, folder, args=[way])
    return [live(program, way, EXPLAIN, stops=stops).json, gdb.batch(EXPLAIN, core=core).json, snippet.explained(core)]


def essentials(report):
    return report["verdict"], report["missing"], report["location"]["function"]


@pytest.mark.native_x86
@pytest.mark.parametrize("way", ["plain", "probe-then-fault", *BELOW_HANDLERS])
def test_the_real_fault_is_found(program, way, tmp_path):
    for report in three_ways(program, way, tmp_path, stops=1 if way == "plain" else 2):
        assert essentials(report) == ("missing-extension", ["avx512er"], "fault")


@pytest.mark.parametrize("way", ["raised-again", "raised-on-return", "alternate-stack"])
def test_it_is_found_under_qemu_too(build, way, tmp_path):
    program = build.program("handlers.c", flags=["-pthread"])
    core = crash.under_qemu(program, tmp_path, cpu="Haswell", args=[way])
    with remote.qemu_stub(program, cpu="Haswell", args=[way]) as connect:
        stopped = gdb.batch(connect, "continue", "continue", EXPLAIN, program=program).json
    for report in (stopped, gdb.batch(EXPLAIN, core=core).json, snippet.explained(core)):
        assert essentials(report) == ("missing-extension", ["avx512er"], "fault")


@pytest.mark.native_x86
def test_register_values_are_the_faults_and_not_the_handlers(program, tmp_path):
    command = "vector-usage --values --json"
    core = crash.by_kernel(program, tmp_path, args=["aborted"])
    for result in (live(program, "aborted", command, stops=2), gdb.batch(command, core=core)):
        assert (result.json["function"], result.json["values"]["xmm5"]) == ("fault", MARKER)


@pytest.mark.native_x86
def test_generated_code_is_read_to_the_end_of_its_mapping(program, tmp_path):
    for report in three_ways(program, "generated", tmp_path):
        assert (report["missing"], report["location"]["generated"]) == (["avx512er"], True)


@pytest.mark.native_x86
@pytest.mark.parametrize(("way", "sender"), [("raise", "to itself"), ("kill", "process ")])
def test_a_signal_that_was_sent_has_no_instruction(program, way, sender, tmp_path):
    for report in three_ways(program, way, tmp_path):
        assert (report["verdict"], report["instruction"]) == ("sent-signal", None)
        assert sender in report["summary"]


def test_a_sent_signal_is_known_without_siginfo(build, tmp_path):
    core = crash.under_qemu(build.program("handlers.c", flags=["-pthread"]), tmp_path, cpu="max", args=["raise"])
    assert snippet.explained(core)["verdict"] == "sent-signal"


@pytest.mark.native_x86
@pytest.mark.parametrize(("way", "verdict"), [("probe-then-abort", "no-fault"), ("probe-then-raise", "sent-signal")])
def test_an_earlier_probe_is_not_blamed(build, way, verdict, tmp_path):
    program = build.program("handlers.c", flags=["-pthread", "-Wl,-z,now"])
    assert [report["verdict"] for report in three_ways(program, way, tmp_path, stops=2)] == [verdict] * 3


@pytest.mark.native_x86
def test_a_probe_is_known_by_its_caller(program, tmp_path):
    core = crash.by_gcore(program, tmp_path, args=["probe"])
    for report in (live(program, "probe", EXPLAIN).json, gdb.batch(EXPLAIN, core=core).json):
        assert (report["verdict"], report["details"]["probe"].split()[0]) == ("handled-probe", "probe")


def test_a_probe_is_known_through_a_stub(build):
    program = build.program("handlers.c", flags=["-pthread", "-s"])
    with remote.qemu_stub(program, cpu="Haswell", args=["probe-then-fault"]) as connect:
        reports = gdb.batch(connect, "continue", EXPLAIN, "continue", EXPLAIN, program=program).json_lines
    assert [report["verdict"] for report in reports] == ["handled-probe", "missing-extension"]


@pytest.mark.native_x86
def test_a_crash_handler_does_not_make_a_fault_a_probe(program):
    report = live(program, "aborted", EXPLAIN).json
    assert report["verdict"] == "missing-extension"
    assert "has a SIGILL handler" in report["warnings"][0]


@pytest.mark.native_x86
def test_gos_fault_is_the_older_of_its_two_signal_frames(tmp_path):
    (tmp_path / "go.mod").write_text("module boom\n")
    (tmp_path / "main.go").write_text("package main\n\nfunc boom()\nfunc main() { boom() }\n")
    (tmp_path / "boom_amd64.s").write_text("TEXT ·boom(SB),4,$0\n\tVEXP2PS Z1, Z0\n\tRET\n")
    process.run(tools.require("go"), "build", "-ldflags=-s -w", cwd=tmp_path, env={"GOTOOLCHAIN": "local"}).check()
    core = crash.by_kernel(tmp_path / "boom", tmp_path / "cores", env={"GOTRACEBACK": "crash"})
    for report in (gdb.batch(EXPLAIN, core=core).json, snippet.explained(core)):
        assert (report["instruction"]["needs"], report["location"]["function"]) == (["avx512er"], "main.boom")
        assert (report["signal"]["name"], report["instruction"]["source"]) == ("SIGABRT", "verified-file")


@pytest.mark.wide
@pytest.mark.native_x86
def test_a_fault_in_a_library_of_javas_is_found_below_the_jvms_handler(build, tmp_path):
    library = build.library(build.source('int JNI_OnLoad(void) { __asm__("vexp2ps %zmm1, %zmm0"); return 0; }'))
    source = tmp_path / "Load.java"
    source.write_text("class Load { public static void main(String[] a) { System.load(a[0]); } }")
    core = crash.by_kernel(tools.require("java"), tmp_path / "cores", args=["-Xmx32m", source, library])
    report = snippet.explained(core)
    core.path.unlink()
    assert essentials(report) == ("missing-extension", ["avx512er"], "JNI_OnLoad")


IDIOMS = """
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
static sigjmp_buf back;
__attribute__((noinline)) void fault(void) { __asm__ volatile("vexp2ps %zmm1, %zmm0"); }
void dies(int number) { abort(); }
void jumps(int number) { siglongjmp(back, 1); }
void steps(int number, siginfo_t *info, void *context) { ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 6; }
__attribute__((noinline)) void prepare(void) { signal(SIGILL, jumps); }
int main(void) { BODY; return 0; }
"""
STEPS = "sigaction(SIGILL, &(struct sigaction){.sa_sigaction = steps, .sa_flags = SA_SIGINFO}, 0); fault()"


@pytest.mark.native_x86
@pytest.mark.parametrize("flags", [["-s"], ["-no-pie", "-fno-pie"]], ids=" ".join)
@pytest.mark.parametrize(
    ("body", "survives"),
    [
        ("prepare(); if (!sigsetjmp(back, 1)) fault()", True),
        (STEPS, True),
        ("signal(SIGILL, dies); fault(); signal(SIGPIPE, SIG_IGN)", False),
        ("signal(SIGILL, dies); if (!sigsetjmp(back, 1)) fault()", False),
    ],
)
def test_the_handlers_conduct_tells_a_probe_from_a_crash(build, tmp_path, body, survives, flags):
    program = build.program(build.source(IDIOMS.replace("BODY", body)), flags=flags)
    assert live(program, "", EXPLAIN).json["verdict"] == ("handled-probe" if survives else "missing-extension")
    if survives:
        process.run(program).check()
    else:
        assert snippet.explained(crash.by_kernel(program, tmp_path))["verdict"] == "missing-extension"


@pytest.mark.native_x86
def test_a_handler_for_another_signal_makes_no_probe_in_gcores_core(build, tmp_path):
    source = build.source(
        "#include <setjmp.h>\n#include <signal.h>\nsigjmp_buf back;\nvoid leave(int _) { siglongjmp(back, 1); }\n"
        'int main(void) { signal(SIGINT, leave); if (!sigsetjmp(back, 1)) __asm__("vexp2ps %zmm1, %zmm0"); }'
    )
    assert snippet.explained(crash.by_gcore(build.program(source), tmp_path))["verdict"] == "missing-extension"
