"""The extensions that an instruction needs, against the assembler's and qemu's opinion."""

import signal

import pytest

from gdbext.isa.instruction import Kind
from tests.support import process, tools
from tests.support.architectures import ARCHITECTURES

ASSEMBLER_NAMES = {
    "3dnowext": "3dnowa",
    "abm": "lzcnt",
    "bmi1": "bmi",
    "nopl": "nop",
    "pclmulqdq": "pclmul",
    "pni": "sse3",
    "rdrand": "rdrnd",
    "sha_ni": "sha",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "user_shstk": "shstk",
}
BASELINES = {"x86_64": ".arch generic64\n", "i386": ".arch i486\n.arch .387\n"}

BEYOND_X86_64 = """
    haddps %xmm1,%xmm2; pshufb %mm1,%mm2; pmulld %xmm1,%xmm2; crc32b %al,%ecx; popcnt %eax,%ecx; cmpxchg16b (%rax)
    extrq %xmm1,%xmm2; aesenc %xmm1,%xmm2; pclmulqdq $1,%xmm1,%xmm2; sha1msg1 %xmm1,%xmm2; movbe (%rax),%ecx
    vpsubd %xmm1,%xmm2,%xmm3; vpsubd %ymm1,%ymm2,%ymm3; vpsubd %zmm1,%zmm2,%zmm3; vpsubd %xmm17,%xmm2,%xmm3
    vbroadcastss (%rax),%xmm1; vbroadcastss %xmm0,%xmm1; vpbroadcastq %rax,%xmm0; vmovdqu8 %ymm0,0x18(%rax)
    vfmadd231ps %ymm1,%ymm2,%ymm3; vfmaddps %xmm1,%xmm2,%xmm3,%xmm4; vprotd $1,%xmm1,%xmm2; vcvtph2ps %xmm1,%ymm2
    andn %eax,%ebx,%ecx; shlx %eax,%ebx,%ecx; lzcnt %eax,%ecx; adcx %eax,%ecx; blcfill %eax,%ecx; rdrand %eax
    vpternlogd $1,%zmm1,%zmm2,%zmm3; vaddps {rn-sae},%zmm1,%zmm2,%zmm3; vaddss %xmm17,%xmm1,%xmm2; kmovd %k1,%eax
    vpdpwssd %ymm1,%ymm2,%ymm3; {vex} vpdpwssd %ymm1,%ymm2,%ymm3; vpermb %zmm1,%zmm2,%zmm3; vexp2ps %zmm1,%zmm2
    vaddph %xmm1,%xmm2,%xmm3; vgf2p8mulb %zmm1,%zmm2,%zmm3; tilezero %tmm1; tdpbssd %tmm1,%tmm2,%tmm3
    pfadd %mm1,%mm2; pswapd %mm1,%mm2; xgetbv; xend; rdpid %rax; clwb (%rax); serialize; incsspq %rax
"""
BEYOND_I486 = "cmove %eax,%ecx; fxsave (%eax); paddb %mm1,%mm2; addps %xmm1,%xmm2; addpd %xmm1,%xmm2; nopl (%eax)"


def split(arch, lines):
    return [(arch, text.strip()) for line in lines.strip().splitlines() for text in line.split(";")]


def enabling(flags):
    return "".join(f".arch .{ASSEMBLER_NAMES.get(flag, flag)}\n" for flag in sorted(flags))


@pytest.mark.parametrize(("arch", "text"), split("x86_64", BEYOND_X86_64) + split("i386", BEYOND_I486))
def test_the_assembler_accepts_an_instruction_only_with_the_extensions_named(x86, binutils, arch, text):
    needs = x86[arch].decode(binutils.assemble(text, arch)).needs
    assert not binutils.accepts(BASELINES[arch] + text, arch)
    assert binutils.accepts(BASELINES[arch] + enabling(needs) + text, arch)
    for flag in needs:
        without = enabling([flag]).replace(" .", " .no")
        assert not binutils.accepts(BASELINES[arch] + enabling(needs) + without + text, arch), flag


@pytest.mark.parametrize(("_", "text"), split("x86_64", BEYOND_I486 + "; syscall; rdtsc; pause; cpuid; fldz"))
def test_the_x86_64_baseline_is_not_named(x86, binutils, _, text):
    found = x86["x86_64"].decode(binutils.assemble(BASELINES["x86_64"] + text))
    assert (found.kind, found.needs) == (Kind.ORDINARY, frozenset())


@pytest.mark.parametrize(
    ("text", "alternatives"),
    [
        ("vmovdqu8 %ymm0,(%rax)", [{"avx10_1"}]),
        ("vgf2p8mulb %ymm17,%ymm2,%ymm3", [{"avx10_1", "gfni"}]),
        ("vexp2ps %zmm1,%zmm2", []),
        ("vp2intersectd %zmm1,%zmm2,%k2", []),
        ("vpaddd %ymm1,%ymm2,%ymm3", []),
        ("xtest", [{"hle"}]),
    ],
)
def test_other_sets_of_flags_that_would_do_are_alternatives(x86, binutils, text, alternatives):
    assert list(x86["x86_64"].decode(binutils.assemble(text)).alternatives) == alternatives


def faults(binutils, text, arch, cpu):
    """Whether qemu's model of `cpu` raises SIGILL. The stack pointer is a valid address in any operand."""
    leave = "mov $60,%eax; xor %edi,%edi; syscall" if arch == "x86_64" else "mov $1,%eax; xor %ebx,%ebx; int $0x80"
    binutils.run_assembler(f".globl _start; _start: {text}; {leave}", arch).check()
    program = binutils.object.with_name("program")
    process.run(binutils.tool("ld"), f"-melf_{arch}", "-o", program, binutils.object).check()
    qemu = tools.require(ARCHITECTURES[arch].qemu)
    status = process.run("sh", "-c", 'ulimit -c 0; exec "$@"', "sh", qemu, "-cpu", cpu, program).status
    assert status in (0, -signal.SIGILL, -signal.SIGSEGV)
    return status == -signal.SIGILL


@pytest.mark.parametrize(
    "text",
    [
        *["lzcnt %eax,%ecx", "tzcnt %eax,%ecx", "endbr64", "rdsspq %rax", "cldemote (%rsp)", "bndcl (%rsp),%bnd0"],
        *["prefetchit0 0(%rip)", "prefetchw (%rsp)", "xacquire lock incl (%rsp)", "xrelease movl $0,(%rsp)"],
        *["lahf", "popcnt %eax,%ecx", "andn %eax,%ebx,%ecx", "vzeroupper", "pshufb %mm1,%mm2", "movbe (%rsp),%eax"],
    ],
)
def test_runs_as_is_set_exactly_where_a_cpu_without_the_extension_does_not_fault(x86, binutils, text):
    found = x86["x86_64"].decode(binutils.assemble(text))
    assert found.needs
    assert faults(binutils, text, "x86_64", "Opteron_G1") == (found.runs_as is None)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *[(text, Kind.TRAP) for text in ("ud2", "ud1 0x16(%eax),%eax", "ud0 %eax,%eax")],
        *[(text, Kind.PRIVILEGED) for text in ("clac", "rsm", "vmxon (%rsp)", "mwait", "vmrun")],
        *[(text, Kind.ORDINARY) for text in ("hlt", "wrmsr", "cli", "invlpg (%rsp)")],
    ],
)
def test_only_what_raises_sigill_on_every_cpu_is_a_trap_or_privileged(x86, binutils, text, kind):
    assert x86["x86_64"].decode(binutils.assemble(text)).kind is kind
    assert faults(binutils, text, "x86_64", "max") == (kind is not Kind.ORDINARY)


def test_endbr32_needs_long_nops_and_nothing_else(x86, binutils):
    found = x86["i386"].decode(binutils.assemble("endbr32", "i386"))
    assert (found.needs, found.runs_as) == ({"nopl"}, None)


def test_lahf_needs_a_flag_in_64_bit_mode_only(x86, binutils):
    data = binutils.assemble("lahf")
    assert (x86["x86_64"].decode(data).needs, x86["i386"].decode(data).needs) == ({"lahf_lm"}, set())
