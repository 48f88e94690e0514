"""The CPU that is judged is the one that crashed."""

from pathlib import Path

import pytest

from tests.support import crash, snippet, tools

AVX2, AVX512ER = "vpaddd %ymm1, %ymm2, %ymm3", "vexp2ps %zmm0, %zmm1"


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-static", "-s"]], ids=" ".join)
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_avx2_is_missing_on_sandy_bridge_whatever_reads_the_core(build, tmp_path, arch, flags):
    core = crash.under_qemu(snippet.program(build, AVX2, arch, flags=flags), tmp_path, cpu="SandyBridge")
    report = snippet.explained(core)
    assert (report["verdict"], report["arch"], report["missing"]) == ("missing-extension", arch, ["avx2"])
    assert "Sandy Bridge" in report["cpu"]["name"]
    assert (report["cpu"]["source"], report["cpu"]["virtual"]) == ("glibc", True)
    assert report["location"]["file"] == str(core.program)


@pytest.mark.native_x86
@pytest.mark.parametrize("dump", [crash.natively, crash.by_gcore])
@pytest.mark.parametrize("flags", [[], ["-static", "-s"]], ids=" ".join)
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_a_native_core_agrees_with_proc_cpuinfo(build, tmp_path, arch, flags, dump):
    report = snippet.explained(dump(snippet.program(build, AVX512ER, arch, flags=flags), tmp_path))
    flags_here = set(Path("/proc/cpuinfo").read_text().split())
    watched = {"sse4_2", "avx", "avx2", "fma", "bmi2", "avx512f", "sha_ni", "sse4a"}
    assert (report["missing"], report["cpu"]["source"]) == (["avx512er"], "glibc")
    assert watched.intersection(report["cpu"]["features"]) == watched & flags_here


@pytest.mark.native_x86
def test_without_glibc_only_what_the_register_state_shows_is_claimed(build, tmp_path):
    program = snippet.program(build, "vprotb $1, %xmm0, %xmm1", compiler=tools.require("musl-gcc"), flags=["-static"])
    if "xop" in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU has XOP")
    report = snippet.explained(crash.natively(program, tmp_path))
    assert (report["verdict"], report["missing"], report["unknown"]) == ("needs-extension", [], ["xop"])
    assert (report["cpu"]["source"], report["cpu"]["name"], report["cpu"]["level"]) == ("xsave", None, None)


def test_the_cpu_option_overrides_the_core_and_says_so(example_core):
    report = snippet.explained(example_core, "--cpu", "zen3")
    assert (report["cpu"]["source"], report["missing"]) == ("option", ["avx512bw", "avx512vl"])
    assert "Broadwell" in report["warnings"][0]
    report = snippet.explained(example_core, "--cpu", "x86-64-v4")
    assert (report["verdict"], report["missing"]) == ("undetermined", [])
