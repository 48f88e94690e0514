from gdbext.cpu.model import Support
from gdbext.cpu.x86.xsave import cpu_from_xcr0


def test_a_state_that_is_on_proves_only_its_base_feature():
    cpu = cpu_from_xcr0("x86_64", 0xE7, {})
    assert cpu.support({"avx", "avx2", "avx512f", "avx512bw"}) == Support(unknown={"avx2", "avx512bw"})
    assert (cpu.source, cpu.level, cpu.name) == ("xsave", None, None)


def test_a_state_that_is_off_makes_its_features_missing():
    cpu = cpu_from_xcr0("x86_64", 0x7, {})
    assert cpu.support({"avx512bw", "bmi2"}, [{"avx10_1", "bmi2"}]) == Support(missing={"avx512bw"}, unknown={"bmi2"})
    assert "AVX-512" in cpu.remarks[0]


def test_hwcap_stops_at_sse2():
    pentium3 = cpu_from_xcr0("i386", None, {16: 0x0383F9FF})
    assert (pentium3.source, pentium3.has("sse"), pentium3.has("sse2")) == ("auxv", True, False)
    assert cpu_from_xcr0("i386", None, {16: 0x078BFBFF}).has("pni") is None


def test_no_evidence_is_no_cpu():
    assert cpu_from_xcr0("x86_64", None, {}) is None
    assert cpu_from_xcr0("x86_64", 0, {16: 2}) is None
