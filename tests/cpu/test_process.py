import random
import re
import subprocess
from pathlib import Path

import pytest

from gdbext.cpu.features import catalogue
from gdbext.cpu.lookup import resolve_cpu
from gdbext.cpu.process import cpu_of_process
from tests.support import crash
from tests.support.architectures import ARCHITECTURES

SOURCE = Path(__file__).with_name("dump_auxv.c")
ARMV8_2 = 0x119FFB  # AT_HWCAP on a Neoverse N1
RV64GCV = 0x20112D


def emulated(build, arch, model, flags=("-static",)):
    program = build.program(SOURCE, arch, flags=flags)
    output = subprocess.run([*crash.qemu_command(program, model), program], capture_output=True, check=True).stdout
    line, _, data = output.partition(b"\n")
    first, second, platform = line.decode().split()
    return cpu_of_process(arch, {16: int(first), 26: int(second)}, platform, [data])


@pytest.mark.parametrize(
    ("arch", "model", "level", "has", "lacks"),
    [
        ("aarch64", "cortex-a53", "armv8-a", "crc32", "atomics sve"),
        ("aarch64", "cortex-a72", "armv8-a", "aes", "atomics asimddp sve sve2 i8mm cssc"),
        ("aarch64", "cortex-a76", "armv8.2-a", "atomics asimddp", "sve i8mm paca lse128"),
        ("aarch64", "neoverse-n1", "armv8.2-a", "atomics fphp", "sve bf16 sha3"),
        ("aarch64", "a64fx", "armv8.2-a", "sve", "sve2 asimddp"),
        ("arm", "arm926", None, "edsp", "armv6 armv7 neon"),
        ("arm", "arm1176", "armv6", "vfp", "neon armv7 vfpv3 vfpd32 idiva asimddp"),
        ("arm", "cortex-a8", "armv7-a", "neon", "vfpv4 idivt armv8"),
        ("arm", "cortex-a7", "armv7-a", "vfpv4 idiva", "armv8 aes"),
        ("riscv64", "sifive-u54", "rv64gc", "d c", "v zvbb"),
    ],
)
def test_an_emulated_cpu_is_judged_and_agrees_with_the_named_one(build, arch, model, level, has, lacks):
    cpu, named = emulated(build, arch, model), resolve_cpu(model, arch)
    assert (cpu.source, cpu.level) == ("auxv", level)
    assert {cpu.has(name) for name in has.split()} == {True}
    assert {cpu.has(name) for name in lacks.split()} == {False}
    assert [name for name in catalogue(arch) if {cpu.has(name), named.has(name)} == {True, False}] == []
    assert cpu.name == (named.name if arch == "aarch64" else None)


def test_the_name_is_found_in_the_loaders_data_too(build):
    assert emulated(build, "aarch64", "cortex-a72", flags=()).name == "Arm Cortex-A72"


def test_an_invented_cpu_has_features_and_no_name(build):
    cpu = emulated(build, "aarch64", "max")
    assert (cpu.name, cpu.has("sve2"), cpu.has("sme")) == (None, True, True)
    assert emulated(build, "arm", "max").level == "armv8-a"


def test_noise_names_no_cpu():
    assert cpu_of_process("aarch64", {16: ARMV8_2}, None, [random.Random(1).randbytes(1 << 20)]).name is None


def test_a_clear_bit_proves_nothing_until_the_kernel_is_known_to_be_new_enough():
    old, new = (cpu_of_process("aarch64", {16: ARMV8_2, **more}, None, []) for more in ({}, {27: 28}))
    assert (old.has("i8mm"), new.has("i8mm"), old.has("sve")) == (None, False, False)


def test_risc_v_leaves_long_names_and_a_vendor_kernels_v_unknown():
    mainline, vendor = (cpu_of_process("riscv64", {16: RV64GCV, 40: 0, **more}, None, []) for more in ({51: 1}, {}))
    assert (mainline.has("v"), mainline.has("zbb"), vendor.has("v")) == (True, None, None)
    assert "0.7" in vendor.remarks[0]


def test_without_hwcaps_there_is_no_cpu():
    assert cpu_of_process("aarch64", {}, None, []) is None
    assert cpu_of_process("s390x", {16: 1}, None, []) is None


@pytest.mark.parametrize("arch", ["aarch64", "arm"])
def test_hwcap_bits_agree_with_the_kernels_header(arch):
    command = [ARCHITECTURES[arch].tool("gcc"), "-include", "asm/hwcap.h", "-dM", "-E", "-"]
    macros = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
    found = re.findall(r"#define HWCAP([23]?)_(\w+) \(1U?L? << (\d+)\)", macros)
    expected = {name.lower().replace("_", ""): (int(word or 1), int(bit)) for word, name, bit in found}
    known = {name: bit for name, bit in expected.items() if name in catalogue(arch)}
    assert len(known) > 25
    assert {name: catalogue(arch)[name].hwcap for name in known} == known
