"""Real faults of AArch64, 32-bit Arm and RISC-V programs under qemu: live through its stub, and from its cores."""

import json

import pytest

from tests.support import crash, gdb, remote, snippet

EXPLAIN = "explain-sigill --json"
LSE, DOT, SVE = "ldaddal w1, w1, [sp]", "sdot v0.4s, v1.16b, v2.16b", "add z0.s, z1.s, z2.s"
NEON, VECTOR, ZBB = ".fpu neon; vmov.i32 q8, #0", "vadd.vv v1, v2, v3", "clz t0, t1"
# For the assembler alone, so that the compiler's own code stays at the baseline.
DIRECTIVES = {"aarch64": ".arch armv8.6-a+sve+sme\n", "arm": "", "riscv64": ".option arch, +v, +zbb\n"}
ONE_EACH = [("aarch64", "cortex-a72", SVE), ("arm", "arm1176", NEON), ("riscv64", "sifive-u54", VECTOR)]


def program_for(build, arch, code, *flags):
    options = [f"-DCODE={json.dumps(DIRECTIVES[arch] + code)}", *flags]
    return build.program("portable_handlers.c", arch, flags=options)


def live(program, cpu, *commands, way="plain"):
    with remote.qemu_stub(program, cpu=cpu, args=[way]) as connect:
        return gdb.batch(connect, "continue", *commands, program=program).json_lines


def reports(program, cpu, folder, way="plain", stops=1):
    """qemu 7 writes no core of a RISC-V guest."""
    found = live(program, cpu, *["continue"] * (stops - 1), EXPLAIN, way=way)
    if program.arch != "riscv64":
        core = crash.under_qemu(program, folder, cpu=cpu, args=[way])
        found += [gdb.batch(EXPLAIN, core=core).json, snippet.explained(core)]
    assert found
    return found


@pytest.mark.parametrize(
    ("arch", "cpu", "code", "flags", "missing"),
    [
        ("aarch64", "cortex-a72", LSE, [], "atomics"),
        ("aarch64", "cortex-a72", DOT, ["-static"], "asimddp"),
        ("aarch64", "cortex-a72", SVE, ["-Wl,-z,separate-code"], "sve"),
        ("arm", "arm1176", NEON, [], "neon"),
        ("arm", "arm1176", ".arch armv7-a; dmb ish", [], "armv7"),
        ("arm", "cortex-a8", ".arch armv7ve; sdiv r0, r0, r1", [], "idiva"),
        ("arm", "cortex-a8", ".arch armv7ve; sdiv r0, r0, r1", ["-mthumb", "-march=armv7-a"], "idivt"),
        ("riscv64", "sifive-u54", VECTOR, [], "v"),
    ],
)
def test_the_missing_extension_is_named(build, tmp_path, arch, cpu, code, flags, missing):
    for report in reports(program_for(build, arch, code, *flags), cpu, tmp_path):
        assert (report["verdict"], report["arch"], report["missing"]) == ("missing-extension", arch, [missing])
        assert (report["location"]["function"], report["vector_usage"]["missing"]) == ("fault", [missing])


def test_the_cpu_is_named_from_its_midr(build, tmp_path):
    core = crash.under_qemu(program_for(build, "aarch64", LSE), tmp_path, cpu="cortex-a72")
    assert "Cortex-A72" in snippet.explained(core)["cpu"]["name"]


def test_what_hwcap_cannot_show_stays_unknown(build):
    plain, named = live(program_for(build, "riscv64", ZBB), "sifive-u54", EXPLAIN, f"{EXPLAIN} --cpu sifive-u54")
    assert (plain["verdict"], plain["unknown"]) == ("needs-extension", ["zbb"])
    assert named["missing"] == ["zbb"]


@pytest.mark.parametrize(("arch", "cpu", "code"), ONE_EACH)
def test_a_fault_below_a_handler_is_found(build, tmp_path, arch, cpu, code):
    for report in reports(program_for(build, arch, code), cpu, tmp_path, "handler", stops=2):
        assert (report["verdict"], report["location"]["function"]) == ("missing-extension", "fault")


@pytest.mark.parametrize(("arch", "cpu", "code"), ONE_EACH)
def test_a_probe_is_one_only_when_its_caller_guards_it(build, arch, cpu, code):
    found = live(program_for(build, arch, code), cpu, EXPLAIN, "continue", EXPLAIN, way="probe")
    assert [report["verdict"] for report in found] == ["handled-probe", "missing-extension"]


@pytest.mark.parametrize(("arch", "cpu", "code"), ONE_EACH)
def test_a_raised_signal_is_no_fault_of_an_instruction(build, tmp_path, arch, cpu, code):
    assert {report["verdict"] for report in reports(program_for(build, arch, code), cpu, tmp_path, "raise")} == {
        "sent-signal"
    }


@pytest.mark.parametrize(
    ("arch", "cpu", "code", "verdict", "words"),
    [
        ("aarch64", "max", "udf #0", "deliberate-trap", "on purpose"),
        ("aarch64", "max", ".fill 8, 4, 0", "invalid-code", "zeros"),
        ("aarch64", "max", "mrs x0, sctlr_el1", "not-permitted", "system register"),
        ("aarch64", "max", "mrs x0, pmccntr_el0", "not-permitted", "perf_user_access"),
        ("aarch64", "max,sve=off", SVE, "missing-extension", "SVE"),
        ("arm", "cortex-a15", ".inst 0xe7f000f0", "deliberate-trap", "on purpose"),
        ("riscv64", "rv64", "unimp", "deliberate-trap", "on purpose"),
        ("riscv64", "rv64", "csrr t0, mstatus", "not-permitted", "kernel"),
    ],
)
def test_the_verdict_is_the_true_cause(build, tmp_path, arch, cpu, code, verdict, words):
    for report in reports(program_for(build, arch, code), cpu, tmp_path):
        assert report["verdict"] == verdict
        assert words in " ".join([report["summary"], *report["advice"]])


def test_a_branch_to_a_function_without_bti_is_a_control_flow_check(build, tmp_path):
    source = build.source('__asm__(".globl _start; _start: bti c; adr x0, plain; blr x0; plain: mov x0, #0; ret");')
    program = build.program(source, "aarch64", flags=["-nostdlib", "-static", "-Wl,-z,force-bti,-z,separate-code"])
    for report in reports(program, "max", tmp_path):
        assert (report["verdict"], report["instruction"]["needs"]) == ("control-flow-check", [])


def test_scalable_registers_are_counted(build, tmp_path):
    program = program_for(build, "aarch64", "ld1w {z3.s}, p1/z, [x0]; zero {za}; fadd v0.4s, v1.4s, v1.4s")
    usage = gdb.batch("vector-usage --json --cpu cortex-a72 fault", program=program).json
    assert set(usage["registers"]) == {"v0", "v1", "z3", "p1", "za"}
    assert usage["missing"] == ["sme", "sve"]


def test_values_below_a_handler_come_from_the_signal_frame(build):
    program = program_for(build, "aarch64", f"movi v5.16b, #7; {SVE}")
    (usage,) = live(program, "cortex-a72", "continue", "vector-usage --json --values", way="handler")
    assert usage["values"]["v5"] == "0x" + "07" * 16


def test_what_no_flag_shows_is_not_called_a_contradiction(build, tmp_path):
    program = program_for(build, "arm", ".fpu neon-fp16; vcvtb.f32.f16 s0, s0", "-march=armv7-a")
    assert snippet.explained(crash.under_qemu(program, tmp_path, cpu="cortex-a8"))["verdict"] == "needs-extension"


def test_thumb_code_entered_in_arm_state_is_named(build, tmp_path):
    text = 'void f(void) { __asm__("sdiv r1, r0, r1"); } int main(void) { ((void (*volatile)(void))((long)f & ~1))(); }'
    program = build.program(
        build.source(text), "arm", flags=["-mthumb", "-mcpu=cortex-a15", "-falign-functions=4", "-fno-inline"]
    )
    assert "entered in Arm state" in snippet.explained(crash.under_qemu(program, tmp_path, cpu="cortex-a15"))["summary"]
