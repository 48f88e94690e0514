"""Advice on real crashes, applied where that is possible, and on constructed evidence for libraries not at hand."""

import re
import shlex
from dataclasses import replace

import pytest

from gdbext.cpu.cpuinfo import cpu_from_text
from gdbext.cpu.features import catalogue
from gdbext.cpu.lookup import resolve_cpu
from gdbext.diagnose import advice
from gdbext.diagnose.advice.data import expanded, rows
from gdbext.diagnose.advice.steps import command, worded
from gdbext.diagnose.case import Case
from gdbext.evidence.code.build import Build
from gdbext.evidence.code.location import Location
from gdbext.evidence.code.source import Authorship
from gdbext.evidence.crash import Crash
from gdbext.evidence.packages import Package
from gdbext.evidence.targets.target import Origin
from gdbext.isa import architecture
from gdbext.usage.spread import Built, Spread
from tests.support import crash, process, snippet

AVX512 = "62f17c4858c0"  # vaddps %zmm0,%zmm0,%zmm0
AVX2 = "c5fdfec0"  # vpaddd %ymm0,%ymm0,%ymm0
AVX = "c5fc58c0"  # vaddps %ymm0,%ymm0,%ymm0
FMA4 = "c4e3f968c000"  # vfmaddps
SSE4A = "660f79c1"  # extrq
OPENBLAS = "/site/numpy.libs/libscipy_openblas64_-56d6093b.so"
POLARS = "/site/_polars_runtime_32/_polars_runtime.abi3.so"
SHIFTS = "int main(int n, char **v) { volatile long x = 1; return (x << n) != 2; }"


def case_of(code=AVX512, cpu="haswell", file="/lib/libfrob.so", *, function=None, built=None, **fields):
    """`file` None is generated code."""
    instruction = architecture("x86_64").decode(bytes.fromhex(code), 0)
    cpu = replace(resolve_cpu(cpu), source="glibc") if isinstance(cpu, str) else cpu
    location = Location(file=file, function=function, generated=file is None)
    case = Case(Crash("core", Origin.CORE, "x86_64", instruction=instruction, cpu=cpu, location=location, **fields))
    case.spread = built and Spread(built, 1000, 100)
    return case


def steps(*arguments, **options):
    case = case_of(*arguments, **options)
    assert case.support.missing
    return worded(advice.for_missing(case.situation))


def commands(step):
    return re.findall(r"`([^`]+)`", step)


def compiled(language="c", *flags):
    return Build("GNU 12", language, flags, "dwarf")


def without(name, *features, **changes):
    cpu = resolve_cpu(name)
    return replace(cpu, source="glibc", present=cpu.present - {*features}, absent=cpu.absent | {*features}, **changes)


@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem", "SandyBridge"])
def test_both_the_march_and_qemus_cpu_that_are_advised_make_a_real_program_run(build, tmp_path, cpu):
    source = build.source(SHIFTS)
    program = build.program(source, flags=["-march=haswell"])
    first, *_, last = snippet.explained(crash.under_qemu(program, tmp_path, cpu=cpu))["advice"]
    process.run(*crash.qemu_command(program, commands(last)[0].removeprefix("-cpu ")), program).check()
    march, dropped = commands(first)
    assert first.startswith("Rebuild")
    assert dropped == "-march=haswell"
    process.run(*crash.qemu_command(program, cpu), build.program(source, flags=[march])).check()


def test_qemu_is_not_offered_for_what_it_cannot_emulate(example_core):
    text = " ".join(snippet.explained(example_core)["advice"])
    assert "-cpu max" not in text
    assert "qemu cannot emulate AVX-512" in text


def test_the_variable_that_forced_the_path_comes_first_and_no_rebuild_follows():
    environment = {"OPENBLAS_CORETYPE": "SKYLAKEX", "TOKEN": "secret"}
    found = steps(file=OPENBLAS, environment=environment)
    assert commands(found[0]) == ["unset OPENBLAS_CORETYPE"]
    assert not re.search("march|secret", " ".join(found))
    assert advice.override(case_of(file=OPENBLAS, environment=environment).situation) == "OPENBLAS_CORETYPE=SKYLAKEX"


@pytest.mark.parametrize(
    "options",
    [
        {"file": OPENBLAS, "environment": {"OPENBLAS_CORETYPE": "Haswell"}},
        {"file": OPENBLAS, "environment": {"OPENBLAS_CORETYPE": "SkylakeX"}, "built": Built.WHOLE},
        {"file": OPENBLAS, "environment": {"OPENBLAS_CORETYPE": "SkylakeX"}, "code": FMA4},
        {"file": OPENBLAS, "environment": {"OPENBLAS_CORETYPE": "SapphireRapids"}},  # "Core not found"
        {"environment": {"OPENBLAS_CORETYPE": "SkylakeX"}},
        {"file": "libtorch_cpu.so", "function": "mkl_blas_sgemm", "environment": {"ATEN_CPU_CAPABILITY": "avx512"}},
    ],
)
def test_a_variable_that_cannot_have_chosen_this_code_is_not_blamed(options):
    assert advice.override(case_of(**options).situation) is None
    assert "unset" not in " ".join(steps(**options))


@pytest.mark.parametrize(
    ("features", "name", "blamed"),
    [
        ("+fma4,+avx", "generic", "NUMBA_CPU_FEATURES=+fma4,+avx"),
        ("", "bdver2", "NUMBA_CPU_NAME=bdver2"),
        ("+avx,+fma4,-fma4", "haswell", None),
    ],
)
def test_numbas_variable_is_blamed_for_what_it_selects(features, name, blamed):
    environment = {"NUMBA_CPU_FEATURES": features, "NUMBA_CPU_NAME": name}
    case = case_of(code=FMA4, file=None, libraries=("/x/libllvmlite.so",), environment=environment)
    assert advice.override(case.situation) == blamed


def test_a_value_is_cut_short_and_cannot_pass_for_a_command():
    environment = {"NUMBA_CPU_FEATURES": "`reboot`,+avx512f" + ",+x" * 500}
    first = steps(file=None, libraries=("/x/libllvmlite.so",), environment=environment)[0]
    assert commands(first) == ["unset NUMBA_CPU_FEATURES"]
    assert len(first) < 250


@pytest.mark.parametrize(
    ("code", "cpu", "file", "setting"),
    [
        (AVX512, "haswell", OPENBLAS, "OPENBLAS_CORETYPE=Haswell"),
        (AVX512, "sandybridge", OPENBLAS, "OPENBLAS_CORETYPE=Sandybridge"),
        (AVX2, "nehalem", OPENBLAS, "OPENBLAS_CORETYPE=Nehalem"),
        (AVX, "core2", OPENBLAS, "OPENBLAS_CORETYPE=Prescott"),
        (AVX512, "haswell", "libtorch_cpu.so", "ATEN_CPU_CAPABILITY=avx2"),
        (AVX2, "sandybridge", "libtorch_cpu.so", "ATEN_CPU_CAPABILITY=default"),
        (AVX512, "haswell", "libdnnl.so.3", "DNNL_MAX_CPU_ISA=AVX2"),
    ],
)
def test_a_switch_has_the_fastest_value_that_the_cpu_runs(code, cpu, file, setting):
    assert commands(steps(code, cpu, file)[0]) == [setting]


@pytest.mark.parametrize("built", [Built.WHOLE, Built.UNCHECKED])
def test_no_switch_is_offered_for_a_file_that_makes_no_choice(built):
    found = steps(file=OPENBLAS, built=built)
    assert "OPENBLAS_CORETYPE" not in " ".join(found)
    assert commands(found[1])[0] == "-march=x86-64-v3"


def test_mkls_switch_holds_although_its_kernel_files_are_built_for_one_cpu():
    assert commands(steps(file="libmkl_avx512.so.2", built=Built.WHOLE)[0]) == ["MKL_ENABLE_INSTRUCTIONS=AVX2"]


def test_a_switch_that_is_already_set_is_not_advised():
    assert "CORETYPE" not in " ".join(steps(file=OPENBLAS, environment={"OPENBLAS_CORETYPE": "Haswell"}))


def test_wrong_dispatch_is_not_met_with_a_rebuild():
    assert "march" not in " ".join(steps(built=Built.DISPATCHED))


def test_code_recorded_as_native_is_rebuilt_even_inside_a_file_that_dispatches():
    assert "-march=native" in commands(steps(built=Built.DISPATCHED, build=replace(compiled(), native=True))[1])


def test_a_files_name_cannot_pass_for_a_command():
    assert "reboot" not in commands(steps(file="/lib/`reboot`.so")[0])


def test_generated_code_is_laid_to_each_loaded_compiler_with_due_doubt():
    alone = steps(file=None, libraries=("/jdk/libjvm.so",))[0]
    assert "probably" in alone
    assert commands(alone) == ["JAVA_TOOL_OPTIONS=-XX:UseAVX=2"]
    both = steps(file=None, libraries=("/jdk/libjvm.so", "/lib/libdnnl.so.3"))[:2]
    assert all("may have written" in step for step in both)
    assert "UseAVX" not in " ".join(steps(libraries=("/jdk/libjvm.so",)))


def test_the_baseline_package_keeps_the_version_and_must_itself_run():
    package = Package("polars-runtime-32", "2.2.0", "pip")
    assert commands(steps(AVX, "nehalem", POLARS, package=package)[0]) == ["pip install 'polars[rtcompat]==2.2.0'"]
    assert "rtcompat" not in " ".join(steps(AVX, "core2", POLARS, package=package))


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (compiled("c", "-march=x86-64", "-mavx2", "-mavx512f"), ["-march=x86-64-v3", "-mavx512f"]),
        (compiled("c", "-march=skylake-avx512"), ["-march=x86-64-v3", "-march=skylake-avx512"]),
        (replace(compiled("c", "-march=znver4", "-mavx512f"), native=True), ["-march=x86-64-v3", "-march=native"]),
        (compiled("rust"), ["-C target-cpu=x86-64-v3", "-C target-cpu=native"]),
        (compiled("go", "GOAMD64=v4"), ["GOAMD64=v3", "GOAMD64=v4"]),
    ],
)
def test_a_rebuild_names_the_toolchains_option_and_only_the_flags_at_fault(made, expected):
    assert commands(steps(build=made, built=Built.WHOLE, authorship=Authorship.OWN)[0]) == expected


@pytest.mark.parametrize(
    ("compiler", "march"),
    [
        ("gcc 11.1.0", "x86-64-v3"),
        ("gcc 10.4.0", "haswell"),
        ("gfortran 9.3.0", "haswell"),
        ("gcc 4.8.5", "core-avx2"),
        ("clang 11.0.1", "haswell"),
        ("clang 12.0.0", "x86-64-v3"),
    ],
)
def test_the_option_is_one_that_the_compilers_version_takes(compiler, march):
    first = steps(build=Build(compiler, "c", ("-mavx512f",), "dwarf"), authorship=Authorship.OWN)[0]
    assert first == f"Rebuild libfrob.so with `-march={march}` in place of `-mavx512f`."


def test_the_flag_that_brought_the_extension_comes_before_a_target_that_is_also_too_new():
    first = steps(cpu="nehalem", build=compiled("c", "-march=znver3", "-mavx512f"), authorship=Authorship.OWN)[0]
    assert commands(first) == ["-march=x86-64-v2", "-mavx512f", "-march=znver3"]
    first = steps(cpu="zen3", build=compiled("c", "-march=znver3", "-mavx512f"), authorship=Authorship.OWN)[0]
    assert commands(first) == ["-march=x86-64-v3", "-mavx512f", "-march=znver3"]


def test_a_feature_that_every_product_of_the_model_has_was_switched_off():
    assert "firmware" in steps("660f38dcc1", without("coffeelake", "aes", virtual=False))[0]  # aesenc
    assert "firmware" not in " ".join(steps("660f38dcc1", without("westmere", "aes", virtual=False)))


@pytest.mark.parametrize(
    "word", ["a;b.so", "Web Content (1).so", "`id`", "$(id)", "it's", "a\nb\x1b[2J", "é*", "A=b c"]
)
def test_a_commands_words_reach_the_program_as_they_were(word):
    [text] = worded([["Run ", command(f"NAME={word}", "bash", "-c", 'printf "%s|%s" "$NAME" "$0"', word), "."]])
    [typed] = commands(text)
    assert typed.isprintable()
    assert process.run("bash", "-c", typed).stdout == f"{word}|{word}"


def test_there_are_at_most_five_steps():
    jits = ("/x/libjvm.so", "/x/libdnnl.so.3", "/x/libllvmlite.so", "/x/libjulia.so", "/x/libcoreclr.so")
    assert len(steps(file=None, libraries=jits)) == 5


def test_innocent_flags_point_to_the_source():
    assert "its source does" in steps(build=compiled("c", "-march=x86-64"), authorship=Authorship.OWN)[0]


def test_a_flag_that_may_imply_the_feature_is_not_taken_for_innocent():
    case = case_of("f30fb8c0", cpu=None, build=compiled("c", "-march=x86-64", "-mavx"))  # popcnt
    assert "its source does" not in " ".join(worded(advice.for_unknown(case.situation)))


def test_the_virtual_machine_comes_first_when_it_hides_the_feature():
    for cpu in (without("znver3", "avx2", virtual=True), "kvm64"):
        assert re.search("CPU type to host.*migrate", steps(AVX2, cpu)[0])


def test_the_virtual_machine_is_left_alone_when_the_model_lacks_the_feature():
    assert "CPU type" not in " ".join(steps(AVX512, without("znver3", virtual=True)))
    assert "CPU type" not in " ".join(steps(FMA4, "kvm64"))


def test_a_newer_cpu_is_never_the_cure_for_what_was_dropped_or_is_amds_alone():
    assert steps(FMA4)[-1].startswith("Current CPUs no longer have FMA4")
    assert "no Intel CPU" in steps(SSE4A)[-1]


def test_the_cpus_named_cover_every_feature_needed():
    case = case_of(AVX, "nehalem")
    assert "Sandy Bridge" not in worded(advice.for_missing(case.situation, ["bmi2"]))[-1]
    last = worded(advice.for_missing(case.situation, ["avx2", "sha_ni"]))[-1]
    assert re.search("all of these.*AVX2.*SHA-NI", last)


def test_registers_switched_off_name_the_boot_option_and_a_level_without_them():
    cpu = replace(resolve_cpu("haswell"), without_os_support=frozenset({"avx", "avx2", "fma", "f16c"}))
    found = worded(advice.for_disabled(case_of(AVX, cpu).situation))
    assert "gather_data_sampling" in found[0]
    assert commands(found[-1])[0] == "-march=x86-64-v2"


def test_an_emulator_gets_a_build_without_the_instruction_even_if_the_cpu_claims_it():
    claimed = case_of(cpu="skylake-avx512", emulator="valgrind", authorship=Authorship.OWN)
    assert commands(worded(advice.avoiding(claimed.situation))[0])[0] == "-march=x86-64-v3"
    assert commands(worded(advice.avoiding(case_of(file=OPENBLAS).situation))[0]) == ["OPENBLAS_CORETYPE=Haswell"]


def test_an_unknown_cpu_gets_the_most_modest_setting():
    found = worded(advice.for_unknown(case_of(cpu=None, file=OPENBLAS).situation))
    assert "/proc/cpuinfo" in found[0]
    assert commands(found[1]) == ["OPENBLAS_CORETYPE=Prescott"]


@pytest.mark.parametrize("arch", ["aarch64", "arm", "riscv64"])
def test_other_architectures_get_no_x86_advice(arch):
    case = Case(Crash("text", Origin.CORE, arch, location=Location(file=OPENBLAS)))
    text = " ".join(worded(advice.for_missing(case.situation.about(["sve"]))))
    assert "rebuild" in text
    assert not re.search("x86|i686|Haswell|Prescott|AVX", text)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "arm", "riscv64"])
def test_the_tables_name_only_features_and_libraries_that_exist(arch):
    libraries = {row["library"] for row in rows("libraries", arch)}
    columns = {"switches": "avoids needs", "overrides": "selects", "machines": "newest qemu_runs qemu_lacks"}
    for table, names in columns.items():
        for row in rows(table, arch):
            assert "library" not in row or row["library"] in libraries
            assert expanded(arch, " ".join(row[name] for name in names.split())) <= {
                "*",
                "<features>",
                "<cpu>",
                *catalogue(arch),
            }


def test_every_setting_can_be_typed_into_a_shell():
    for row in rows("switches", "x86_64"):
        assert process.run("bash", "-c", f"printf '%s\\n' {row['setting']}").stdout.splitlines() == shlex.split(
            row["setting"]
        )


LDADD, RDFFR, VADD, VSETVLI = "410020b8", "00f01925", "400820f2", "5775050c"


def foreign(arch, code, cpu, file="/lib/libfrob.so", **fields):
    cpu = replace(resolve_cpu(cpu, arch), source="auxv") if isinstance(cpu, str) else cpu
    instruction = architecture(arch).decode(bytes.fromhex(code), 0)
    case = Case(
        Crash("core", Origin.CORE, arch, instruction=instruction, cpu=cpu, location=Location(file=file), **fields)
    )
    return " ".join(worded((advice.for_missing if case.support.missing else advice.for_unknown)(case.situation)))


@pytest.mark.parametrize(
    ("arch", "code", "cpu", "wanted"),
    [
        ("aarch64", LDADD, "cortex-a72", "-march=armv8-a"),
        ("aarch64", RDFFR, "neoverse-n1", "-march=armv8.2-a"),
        ("arm", VADD, "arm1176", "-march=armv6 -mfpu=vfp -marm"),
        ("riscv64", VSETVLI, "sifive-u54", "-march=rv64gc"),
    ],
)
def test_the_advised_options_build_a_program_for_an_arm_or_risc_v_cpu(build, arch, code, cpu, wanted):
    assert wanted in commands(foreign(arch, code, cpu))
    program = build.program(build.source("int main(void) { return 0; }"), arch, flags=wanted.split())
    process.run(*crash.qemu_command(program, cpu), program).check()


def test_arm_gets_its_own_remedies():
    assert "-moutline-atomics" in foreign("aarch64", LDADD, "pi4")
    assert "-cpu max" in foreign("aarch64", RDFFR, "cortex-a72", emulator="qemu")
    assert "OPENBLAS_CORETYPE=NEOVERSEN1" in foreign("aarch64", RDFFR, "graviton2", OPENBLAS)
    assert "OPENSSL_armcap=0" in foreign("arm", VADD, "pi1", "/lib/libcrypto.so.3")
    assert "`GOARM=6` in place of `GOARM=7`" in foreign("arm", VADD, "pi1", build=compiled("go", "GOARM=7"))
    on_apple = foreign("aarch64", RDFFR, "apple-m4")
    assert "SME without SVE" in on_apple and "Docker Desktop" in on_apple


def test_risc_v_advice_speaks_of_the_draft_only_where_it_is_suspected():
    doubtful = foreign("riscv64", VSETVLI, cpu_from_text("isa : rv64imafdcvsu"))
    assert "0.7" in doubtful and "isa line" in doubtful
    assert "0.7" in foreign("riscv64", VSETVLI, "th1520")
    assert "0.7" not in foreign("riscv64", VSETVLI, "sifive-u54")
