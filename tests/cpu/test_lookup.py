import os
import platform

import archspec.cpu
import pytest

from gdbext.cpu.features import catalogue
from gdbext.cpu.lookup import cpu_names, host_cpu, resolve_cpu
from gdbext.cpu.model import Support
from gdbext.cpu.x86.backend import from_py_cpuinfo
from gdbext.errors import InputError, UsageError

QEMU64 = (
    "model name : QEMU Virtual CPU version 2.5+\nflags : fpu de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat "
    "pse36 clflush mmx fxsr sse sse2 syscall nx lm nopl cpuid pni cx16 x2apic hypervisor lahf_lm\nbugs :\n"
)
ARCHSPEC = [target for target in archspec.cpu.TARGETS.values() if target.family.name == "x86_64"]


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("znver3", "zen3"),
        ("AMD Zen 3", "zen3"),
        ("EPYC-Milan-v1", "zen3"),
        ("Skylake-Server-noTSX-IBRS", "skylake-avx512"),
        ("Celeron J4125", "goldmont-plus"),
        ("X86_64_V3", "x86-64-v3"),
    ],
)
def test_other_spellings_name_the_same_cpu(spelling, name):
    assert resolve_cpu(spelling).model.name == name


def test_every_name_for_completion_resolves_to_known_features():
    for name in set(cpu_names()) - {"host"}:
        model = resolve_cpu(name).model
        assert name in (model.name, *model.aliases)
        assert model.features | model.usual | model.varying <= {*catalogue(resolve_cpu(name).arch), "aarch32"}


@pytest.mark.parametrize("target", ARCHSPEC, ids=str)
def test_archspecs_names_resolve_and_agree_on_the_vector_extensions(target):
    cpu = resolve_cpu(target.name)
    assert cpu.has(min(target.features & {"avx512bw", "avx2", "sse4_2", "sse2"} or {"sse2"}))
    assert cpu.has("avx512f") == ("avx512f" in target.features)


def test_what_products_differ_in_is_unknown_or_kept_apart():
    haswell = resolve_cpu("haswell")
    assert haswell.support({"avx2", "rtm", "adx"}) == Support(missing={"adx"}, unknown={"rtm"})
    assert "avx2" in haswell.model.usual - haswell.model.features


def test_an_alternative_that_runs_or_may_run_wins():
    assert resolve_cpu("alderlake").support({"avx512_vnni"}, [{"avx_vnni"}]) == Support()
    assert resolve_cpu("haswell").support({"adx"}, [{"rtm"}]) == Support(unknown={"rtm"})
    assert resolve_cpu("zen3").support({"avx512bw"}, [{"avx10_1"}]) == Support(missing={"avx512bw"})


@pytest.mark.parametrize(("spec", "hint"), [("brodwell", "broadwell"), ("x86-64-v5", "x86-64-v"), ("", "haswell")])
def test_an_unknown_name_gets_a_suggestion(spec, hint):
    with pytest.raises(UsageError, match=hint):
        resolve_cpu(spec)


def test_the_cpu_must_run_the_architecture():
    assert resolve_cpu("haswell", "i386").arch == "i386"
    for name, arch in (("i686", "x86_64"), ("haswell", "aarch64")):
        with pytest.raises(UsageError, match="cannot run"):
            resolve_cpu(name, arch)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_describes_a_cpu(tmp_path, encoding):
    (tmp_path / "cpu.txt").write_text(QEMU64, encoding=encoding)
    cpu = resolve_cpu(str(tmp_path / "cpu.txt"))
    assert (cpu.source, cpu.level, cpu.generic_virtual, cpu.has("bmi2")) == ("option", "x86-64", True, False)


def test_a_pipe_describes_a_cpu():
    reader, writer = os.pipe()
    os.write(writer, QEMU64.encode())
    os.close(writer)
    with open(reader):
        assert resolve_cpu(f"/dev/fd/{reader}").level == "x86-64"


def test_what_describes_no_cpu_is_refused(tmp_path):
    os.mkfifo(tmp_path / "idle")
    (tmp_path / "notes").write_text("hello")
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 30)
    for path in ("/dev/zero", tmp_path, *(tmp_path / name for name in ("idle", "notes", "huge", "absent"))):
        with pytest.raises(InputError, match="lscpu"):
            resolve_cpu(str(path))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
def test_proc_cpuinfo_and_py_cpuinfo_agree_on_the_host():
    import cpuinfo

    host, other = host_cpu(), from_py_cpuinfo(cpuinfo.get_cpu_info())
    assert host.source == other.source == "host"
    assert (host.name, host.level) == (other.name, other.level)
    assert host.level is not None
