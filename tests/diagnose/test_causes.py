"""A real program for each cause."""

from dataclasses import replace

import pytest

from gdbext.cpu.lookup import resolve_cpu
from gdbext.diagnose.explain import explain
from gdbext.evidence.crash import Crash
from gdbext.evidence.fault import Delivery
from gdbext.evidence.targets.target import Origin, Signal
from gdbext.isa import architecture
from tests.support import cli, crash, gdb, process, remote, snippet, tools
from tests.support.architectures import ARCHITECTURES

EXPLAIN = "explain-sigill --json"
APX_PUSH = ".byte 0xd5, 0x10, 0x50, 0xd5, 0x10, 0x58"  # push %r16; pop %r16


def live_and_core(program, folder, cpu="Haswell"):
    with remote.qemu_stub(program, cpu=cpu) as connect:
        stopped = gdb.batch(connect, "continue", EXPLAIN, program=program).json
    return stopped, snippet.explained(crash.under_qemu(program, folder, cpu=cpu))


@pytest.mark.parametrize(
    ("code", "cpu", "verdict", "words"),
    [
        ("vpxor %xmm0, %xmm0, %xmm0", "Haswell,-xsave", "disabled-by-os", "switched off"),
        ("vpaddd %ymm1, %ymm2, %ymm3", "Haswell,-avx", "missing-extension", "AVX2"),
        ("vfmaddps %xmm0, %xmm1, %xmm2, %xmm3", "EPYC-Milan", "missing-extension", "FMA4"),
        ("ud2", "Haswell", "deliberate-trap", "on purpose"),
        ("rsm", "Haswell", "not-permitted", "kernel"),
        (".byte 0x06", "Haswell", "invalid-code", "no instruction"),
        ("lea 1f+1(%rip), %rax; call *%rax; 1: mov $0xb0f, %eax", "Haswell", "invalid-code", "middle of"),
        (APX_PUSH, "Haswell", "missing-extension", "APX"),
        (APX_PUSH + "; .byte 0x06, 0x07", "Haswell", "undetermined", "not code at all"),
    ],
)
def test_the_verdict_is_the_true_cause(build, tmp_path, code, cpu, verdict, words):
    for report in live_and_core(snippet.program(build, code), tmp_path, cpu):
        assert report["verdict"] == verdict
        assert words in report["summary"]


def test_a_jump_into_data_is_not_blamed_on_what_the_data_decodes_as(build, tmp_path):
    program = build.program("wild_jump.c", flags=["-Wl,-z,noseparate-code"])
    for report in live_and_core(program, tmp_path):
        assert (report["verdict"], report["missing"]) == ("invalid-code", [])
        assert ".rodata" in report["summary"]


@pytest.mark.native_x86
def test_a_prefix_before_vex_is_invalid_everywhere(build, tmp_path):
    report = snippet.explained(
        crash.natively(snippet.program(build, ".byte 0x66; vpxor %xmm0, %xmm0, %xmm0"), tmp_path)
    )
    assert report["verdict"] == "invalid-code"
    assert "VEX" in report["instruction"]["remark"]


def test_xend_in_an_unlock_is_a_symptom(build, tmp_path):
    program = snippet.program(build, "xend", flags=["-Dhidden=mutex_unlock"])
    assert "did not hold" in snippet.explained(crash.under_qemu(program, tmp_path, cpu="Nehalem"))["summary"]


@pytest.mark.native_x86
class TestTraps:
    @pytest.mark.parametrize(
        ("statement", "words"),
        [
            ("return 2147483647 + n;", "signed addition"),
            ("return -2147483647 - n - n;", "signed subtraction"),
            ("return 1 / (n - 1);", "division"),
            ("return 1 << (n + 40);", "shift"),
            ("int a[1] = {0}; return a[n + 1];", "array index"),
            ("return *(int *)(long)(n - 1);", "null"),
            ("__builtin_unreachable();", "unreachable"),
        ],
    )
    def test_ubsan_names_its_check(self, build, tmp_path, statement, words):
        source = build.source(f"int main(int n, char **v) {{\n{statement}\n}}\n")
        flags = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=undefined"]
        core = crash.natively(build.program(source, flags=flags, compiler=tools.require("clang")), tmp_path)
        report = snippet.explained(core)
        assert (report["verdict"], report["location"]["source_text"]) == ("deliberate-trap", statement)
        assert "UBSan" in report["summary"] and words in report["summary"]

    @pytest.mark.parametrize("flags", [[], ["-g0"]], ids=["with lines", "without"])
    def test_a_missing_return_is_named(self, build, tmp_path, flags):
        program = build.program("missing_return.cc", flags=["-O0", *flags], compiler=tools.require("clang++"))
        for report in (
            gdb.batch("run", EXPLAIN, program=program).json,
            snippet.explained(crash.natively(program, tmp_path)),
        ):
            assert "without a return" in report["summary"]
            assert "-Werror=return-type" in report["advice"][0]

    def test_an_explicit_trap_in_cpp_is_not_called_a_missing_return(self, build, tmp_path):
        program = build.program(build.source("int main() {\n__builtin_trap();\n}\n", "t.cc"))
        assert snippet.explained(crash.natively(program, tmp_path))["summary"].endswith("has __builtin_trap here.")

    def test_rusts_abort_is_named(self, tmp_path):
        (tmp_path / "stop.rs").write_text(
            "fn main() { stop() }\n#[inline(never)]\nfn stop() { std::intrinsics::abort() }\n"
        )
        options = ["-g", "-Zcrate-attr=feature(core_intrinsics)", "stop.rs"]
        process.run(tools.require("rustc"), *options, cwd=tmp_path, env={"RUSTC_BOOTSTRAP": "1"}).check()
        report = snippet.explained(crash.natively(tmp_path / "stop", tmp_path / "cores"))
        assert (report["verdict"], report["location"]["function"]) == ("deliberate-trap", "stop::stop")
        assert "Rust" in report["summary"]


@pytest.mark.native_x86
class TestEmulators:
    def test_valgrind_is_the_limit_in_its_core(self, build, tmp_path):
        program = build.example()
        process.run("sh", "-c", 'ulimit -c unlimited; "$@"', "-", tools.require("valgrind"), program, cwd=tmp_path)
        report = snippet.explained(next(tmp_path.glob("vgcore.*")))
        assert (report["verdict"], report["location"]["function"]) == ("emulator-limit", "frob_init")

    def test_valgrind_is_the_limit_through_its_stub(self, build, tmp_path):
        program = build.example()
        prefix = f"--vgdb-prefix={tmp_path}/vgdb"
        command = [tools.require("valgrind"), "-q", "--tool=none", "--vgdb-error=0", prefix, program]
        with remote.serving(command, tmp_path, None):
            report = gdb.batch(f"target remote | vgdb --wait=60 {prefix}", "continue", EXPLAIN, program=program).json
        assert (report["verdict"], report["instruction"]["needs"]) == ("emulator-limit", ["avx512bw", "avx512vl"])

    def test_qemus_own_process_is_not_taken_for_the_program(self, build):
        qemu, *options = crash.qemu_command(build.example(), "Haswell")
        arguments = " ".join(map(str, [*options, build.example()]))
        report = gdb.batch(f"run {arguments}", EXPLAIN, program=qemu, before=["set auto-solib-add off"]).json
        assert (report["verdict"], "qemu itself" in report["summary"]) == ("undetermined", True)


class TestConstructedEvidence:
    """No machine that runs these tests is sure to have AMX, or to contradict itself."""

    @staticmethod
    def crash(code, cpu, si_code):
        instruction = architecture("x86_64").decode(bytes.fromhex(code), 0x1000)
        recorded = replace(resolve_cpu(cpu), source="glibc")
        return Crash(
            "core",
            Origin.CORE,
            "x86_64",
            Delivery.FAULT,
            signal=Signal(4, si_code),
            instruction=instruction,
            cpu=recorded,
        )

    @pytest.mark.parametrize(
        ("cpu", "si_code", "verdict"),
        [
            ("sapphirerapids", 1, "not-permitted"),
            ("sapphirerapids", 2, "undetermined"),
            ("zen4", 2, "missing-extension"),
        ],
    )
    def test_amx_needs_permission_only_where_the_kernel_says_so(self, cpu, si_code, verdict):
        assert explain(self.crash("c4e27b49c0", cpu, si_code)).verdict == verdict  # tilezero %tmm0

    @pytest.mark.parametrize(
        ("code", "words"), [("90", "no extension"), ("c5edfed9", "CPU has"), ("f30fbdc0", "never")]
    )
    def test_a_contradiction_is_stated(self, code, words):
        report = explain(self.crash(code, "haswell" if words != "never" else "nehalem", 2))
        assert (report.verdict, "contradicts" in report.summary, words in report.summary) == (
            "undetermined",
            True,
            True,
        )


def test_control_characters_in_a_symbol_and_a_path_stay_text(build, tmp_path):
    name = "evil\x1b[2J\x9b<b>[x](y)"
    program = snippet.program(build, "vpaddd %ymm1, %ymm2, %ymm3").copy_to(tmp_path / "\x1b]0;title\x07\n# folder")
    process.run(ARCHITECTURES["x86_64"].tool("objcopy"), f"--redefine-sym=hidden={name}", program).check()
    core = crash.under_qemu(program, tmp_path / "cores", cpu="Nehalem")
    assert snippet.explained(core)["location"]["function"] == name
    for form in ([], ["--markdown"]):
        text = cli.gdbext("explain", *form, core).stdout
        assert text.replace("\n", "").isprintable()
        assert r"evil\x1b[2J" in text and "\n# folder" not in text


@pytest.mark.parametrize(
    ("arch", "code", "cpu", "verdict", "words"),
    [
        ("aarch64", "bf2303d5", "apple-m2", "control-flow-check", "authentication"),  # autiasp
        ("aarch64", "ff0b5fd6", "cortex-a72", "missing-extension", ""),  # retaa
        ("aarch64", "e9e3e004", "apple-m4", "missing-extension", "SME"),  # cntd x9
        ("riscv64", "732500c0", "sifive-u74", "not-permitted", "rdtime"),  # rdcycle a0
    ],
)
def test_what_qemu_cannot_bring_about_is_judged_on_constructed_evidence(arch, code, cpu, verdict, words):
    instruction = architecture(arch).decode(bytes.fromhex(code), 0x1000)
    report = explain(Crash("core", Origin.CORE, arch, Delivery.FAULT, instruction=instruction, cpu=resolve_cpu(cpu)))
    assert (report.verdict, words in " ".join([report.summary, *report.advice])) == (verdict, True)
