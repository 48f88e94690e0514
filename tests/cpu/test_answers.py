"""What a named CPU is taken to answer, against what qemu's answers."""

import pytest

from gdbext.cpu.answers import CpuAnswers
from gdbext.cpu.lookup import resolve_cpu
from tests.support import crash, process

ASKS_X86 = """#include <cpuid.h>
#include <stdio.h>
int main(void) {
  unsigned a, b, c, d, xcr0 = 3;
  __cpuid(0, a, b, c, d); printf("%u %u %u ", b, c, d);
  __cpuid(1, a, b, c, d); printf("%u %u ", a, c);
  if (c & bit_OSXSAVE) __asm__("xgetbv" : "=a"(xcr0), "=d"(d) : "c"(0));
  __cpuid_count(7, 0, a, b, c, d); printf("%u %u", b, xcr0);
}"""
ASKS_ARM = '#include <stdio.h>\n#include <sys/auxv.h>\nint main(void) { printf("%lu", getauxval(AT_HWCAP)); }'
SSE4_2, OSXSAVE, AVX, AVX2, AVX512F, YMM_AND_ZMM = 1 << 20, 1 << 27, 1 << 28, 1 << 5, 1 << 16, 0xE6
ATOMICS, ASIMDDP, SVE = 1 << 8, 1 << 20, 1 << 22


def asked(build, source, arch, cpu):
    program = build.program(build.source(source), arch)
    return list(map(int, process.run(*crash.qemu_command(program, cpu), program).check().stdout.split()))


def agrees(bits, real, at_least=0):
    return real & ~bits.unknown == bits.ones and not bits.unknown & at_least


@pytest.mark.parametrize("cpu", ["Nehalem", "SandyBridge", "Haswell", "EPYC"])
def test_cpuid_and_xcr0(build, cpu):
    *vendor, version, leaf_1, leaf_7, xcr0 = asked(build, ASKS_X86, "x86_64", cpu)
    answers = CpuAnswers(resolve_cpu(cpu))
    assert [word.number for word in answers.cpuid(0, None)[1:]] == vendor
    assert answers.cpuid(1, None)[0].ones & 0xFF00F00 == version & 0xFF00F00  # the family
    assert agrees(answers.cpuid(1, None)[2], leaf_1, SSE4_2 | OSXSAVE | AVX)
    assert agrees(answers.xcr0(), xcr0, YMM_AND_ZMM)
    # qemu 7.2 does not emulate all of the rest.
    ebx = answers.cpuid(7, 0)[1]
    assert (ebx.ones & (AVX2 | AVX512F), ebx.unknown & (AVX2 | AVX512F)) == (leaf_7 & (AVX2 | AVX512F), 0)


@pytest.mark.parametrize("cpu", ["cortex-a53", "neoverse-n1", "a64fx"])
def test_hwcaps(build, cpu):
    (real,) = asked(build, ASKS_ARM, "aarch64", cpu)
    assert agrees(CpuAnswers(resolve_cpu(cpu)).hwcaps(16), real, ATOMICS | ASIMDDP | SVE)
