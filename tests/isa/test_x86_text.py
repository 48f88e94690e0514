"""x86 instructions that are known only as a disassembler's text."""

import random
import runpy
import sys
from pathlib import Path

import pytest

from gdbext.cpu.model import Cpu
from gdbext.isa import architecture
from gdbext.isa.instruction import Kind
from tests.support import process

ROOT = Path(__file__).parents[2]


def read(text, arch="x86_64"):
    return architecture(arch).from_text(text)


def random_encoding(rng):
    last, w = rng.choice([0x78, 0x78, 0x68]) | rng.randrange(4), rng.choice([0, 0x80])
    evex = rng.choice([0x08, 0x28, 0x48]) | rng.choice([0, 0, 0x01, 0x82, 0x10])
    modrm = rng.choice([0xC2, 0x04, 0x40]) | rng.randrange(8) << 3
    # No text shows APX's bit for r16-r31 where the operand is a vector register.
    high_base = 0xF8 if modrm < 0xC0 else 0xF0
    header = rng.choice(
        [
            bytes.fromhex(rng.choice(["", "", "66", "f2", "f3", "48"]) + rng.choice(["", "0f", "0f", "0f38", "0f3a"])),
            bytes([0xC4, 0xE0 | rng.choice([1, 2, 3]), w | last | rng.choice([0, 4])]),
            bytes([0x8F, 0xE0 | rng.choice([8, 9, 10]), w | last & ~3]),
            bytes([0x62, rng.choice([0xF0, 0xF0, 0xE0]) | rng.choice([1, 2, 2, 3, 4, 5, 6]), w | last | 4, evex]),
            bytes([0x62, rng.choice([0xF0, 0xF0, high_base]) | rng.choice([1, 2, 2, 3, 4, 5, 6]), w | last | 4, evex]),
        ]
    )
    return header + bytes([rng.randrange(256), modrm, 0x1A, rng.randrange(32)]) + bytes(8)


@pytest.fixture(scope="module", params=["x86_64", "i386"])
def decoded(request):
    rng, arch = random.Random(6), architecture(request.param)
    found = (arch.recognise(random_encoding(rng), None, "att") for _ in range(20_000))
    return request.param, list({each.data: each for each in found if each}.values())


@pytest.mark.parametrize("syntax", ["att", "intel"])
@pytest.mark.parametrize("release", ["binutils", pytest.param("recent_binutils", marks=pytest.mark.wide)])
def test_the_text_of_objdump_gives_the_extensions_of_the_bytes(request, decoded, release, syntax):
    arch, instructions = decoded
    # A label makes objdump start afresh after bytes that it does not know.
    source = "\n".join(f"at{n}: .byte {','.join(map(str, each.data))}" for n, each in enumerate(instructions))
    texts = {data: text for _, data, text in request.getfixturevalue(release).listing(source, arch, syntax)}
    printed = [(each, texts[each.data]) for each in instructions if "bad" not in texts.get(each.data, "bad")]
    different = []
    for truth, text in printed:
        found = read(text, arch)
        fits = found and (found.needs == truth.needs or {truth.needs, truth.needs | {"avx"}} & set(found.alternatives))
        if not fits or (truth.decoded and found.kind is not truth.kind):
            different.append((truth.data.hex(), text))
    assert len(printed) > 2000
    assert len(different) < len(printed) / 100, different


@pytest.mark.parametrize(
    ("text", "mnemonic", "needs"),
    [
        ("shlxl %esi, %eax, %ebx", "shlx", "bmi2"),
        ("vmovdqu8 ymmword ptr [rdi + 0x18], ymm0", "vmovdqu8", "avx512bw avx512vl"),
        ("retq", "ret", ""),
        ("movq %rax,%rbx", "mov", ""),
        ("rep stos %rax,%es:(%rdi)", "stosq", ""),
        ("data16 cs nopw 0x0(%rax,%rax,1)", "nop", ""),
        ("lock cmpxchg16b (%rdi)", "cmpxchg16b", "cx16"),
        ("vpsubd %xmm1,%xmm2,%xmm3", "vpsubd", "avx"),
        ("vpsubd %ymm1,%ymm2,%ymm3", "vpsubd", "avx2"),
        ("vpsubd %xmm17,%xmm2,%xmm3", "vpsubd", "avx512f avx512vl"),
        ("{evex} vpsubd %xmm1,%xmm2,%xmm3", "vpsubd", "avx512f avx512vl"),
        ("vpsubd (%rax){1to4},%xmm2,%xmm3", "vpsubd", "avx512f avx512vl"),
        ("vpsubd xmm3,xmm2,DWORD BCST [rax]", "vpsubd", "avx512f avx512vl"),
        ("vaddps %xmm1, %xmm2, %xmm3 {%k1} {z}", "vaddps", "avx512f avx512vl"),
        ("vcvtsi2sd %rax,{rn-sae},%xmm1,%xmm2", "vcvtsi2sd", "avx512f"),
        ("vbroadcastss 0x10(%rip),%ymm0        # 0x55 <a<b, c>::d(int)>", "vbroadcastss", "avx"),
        ("vbroadcastss %xmm0,%ymm0", "vbroadcastss", "avx2"),
        ("vpbroadcastq %rax,%xmm0", "vpbroadcastq", "avx512f avx512vl"),
        ("vfpclasspsz $0x1,(%rax),%k1", "vfpclassps", "avx512dq"),
        ("vfpclassps k1,YMMWORD PTR [rax],0x1", "vfpclassps", "avx512dq avx512vl"),
        ("vgatherqps (%rax,%zmm1,4),%ymm2{%k1}", "vgatherqps", "avx512f"),
        ("vcmpltps %ymm0,%ymm1,%ymm2", "vcmpps", "avx"),
        ("vpcmpnequb (%rdi),%ymm16,%k1", "vpcmpub", "avx512bw avx512vl"),
        ("pclmullqlqdq %xmm0,%xmm1", "pclmulqdq", "pclmulqdq"),
        ("{vex} vpdpwssd %ymm1,%ymm2,%ymm3", "vpdpwssd", "avx_vnni"),
        ("vmovss xmm0, DWORD PTR .LC0[rip]", "vmovss", "avx"),
        ("vmovaps 0x20(%rip), %zmm0 ; <+12>", "vmovaps", "avx512f"),
        ("vmovdqu ymm0, ymmword ptr [rsi]     YMM0, [0x7fff] => 0", "vmovdqu", "avx"),
        ("call   puts@plt   <puts@plt>", "call", ""),
        ("VPADDD Y1, Y2, Y3", "vpaddd", "avx2"),
        ("VADDPD.RN_SAE.Z Z3, Z2, K1, Z1", "vaddpd", "avx512f"),
        ("PSHUFB runtime.masks(SB), X0", "pshufb", "ssse3"),
        ("POPCNTQ AX, CX", "popcnt", "popcnt"),
        ("mov %rax,%r16", "mov", "apx_f"),
        ("add rax,rbx,rcx", "add", "apx_f"),
        ("{nf} andn %eax,%ebx,%ecx", "andn", "apx_f bmi1"),
        ("ccmplb\t{dfv=of,zf,cf}\t%cl, (%rax,%rbp)", "ccmpl", "apx_f"),
        ("vpaddd (%r17),%ymm1,%ymm2", "vpaddd", "apx_f avx512f avx512vl"),
        ("vaddbf16 %zmm1,%zmm2,%zmm3", "vaddbf16", "avx10_2"),
        ("popcnt", "popcnt", "popcnt"),
    ],
)
def test_mnemonic_and_operands_settle_the_extensions(text, mnemonic, needs):
    found = read(text)
    assert (found.mnemonic, found.needs, found.exact) == (mnemonic, set(needs.split()), True)
    assert (found.data, found.text) == (b"", " ".join(text.split()))


@pytest.mark.parametrize(
    "text",
    [
        *["", "(bad)", "and", "call me", "test 5", "in 2020", "and (maybe)", "leave it"],
        *["add x0, x1, x2", "mov r0, r1", "vmov.i32 q8, #0", "add r8, r9, r10", "sub sp, #8", "str r8, [r9]"],
        *["add a0,a1,a2", "add sp,sp,-16", "jal 0x100", "crc32b w0, w1, w2", "ADD $16, R20, R20", "neg r8, r9"],
        *["vpaddd", "vpternlogd", "vpaddd %ymm1,%ymm2", "vpaddd %ymm1,", "vpaddd %ymm1,%ymm2,%y"],
    ],
)
def test_prose_other_architectures_and_cut_operands_are_not_read(text):
    assert read(text) is None


def test_traps_privileged_instructions_and_hints_are_told_apart():
    assert read("ud1l 2(%eax), %eax").kind is Kind.TRAP
    assert read("vmxon (%rax)").kind is Kind.PRIVILEGED
    assert read("tzcnt %eax,%ebx").runs_as == "bsf"
    assert read("tzcnt %eax,%r16d").runs_as is None


def test_text_that_fits_two_unrelated_extensions_is_not_exact():
    found = read("vpdpwssd %ymm1,%ymm2,%ymm3")
    assert (found.needs, found.exact) == ({"avx512_vnni", "avx512vl"}, False)
    assert {"avx_vnni"} in found.alternatives


def test_registers_are_named_as_read_or_written():
    found = read("vfmadd231ps (%rax),%zmm1,%zmm2{%k1}")
    assert (set(found.reads), found.writes) == ({"zmm1", "zmm2", "k1"}, ("zmm2",))


def test_an_avx512_twin_hides_neither_a_switch_nor_a_missing_extension():
    switched_off = Cpu("x86_64", "text", present=frozenset({"avx", "xsave"}), without_os_support=frozenset({"avx"}))
    found = read("vmovq %rcx,%xmm1")
    assert switched_off.support(found.needs, found.alternatives).disabled == {"avx"}
    sandy_bridge = Cpu("x86_64", "text", present=frozenset({"avx", "xsave"}), absent=frozenset({"avx2", "avx512f"}))
    found = read("vpaddd %ymm1,%ymm2,%ymm3")
    assert sandy_bridge.support(found.needs, found.alternatives).missing == {"avx2"}


def test_i386_has_a_lower_baseline_and_fewer_registers():
    assert read("movsd (%eax),%xmm0", "i386").needs == {"sse2"}
    assert read("cmovne %eax,%ebx", "i386").needs == {"cmov"}
    assert read("mov %rax,%rbx", "i386") is None


def test_damaged_text_never_raises():
    rng = random.Random(6)
    pieces = ["vaddps ", "stos ", "CALL ", "lock ", "{evex} ", "%zmm1", "k1", "{z}", "0x1", "Z1", "dword ptr ", "İ"]
    pieces += [*"()[]{},$%*#<;.: \t\n"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(5000)]
    assert {found.data for found in map(read, texts) if found} == {b""}


def test_text_is_read_without_iced():
    script = (
        "import sys; sys.modules['iced_x86'] = None\n"
        "from gdbext.isa import architecture\n"
        "print(*architecture('x86_64').from_text('shlx eax,ebx,ecx').needs)"
    )
    assert process.run(sys.executable, "-c", script).check().stdout == "bmi2\n"


def test_the_committed_signatures_are_what_their_script_writes(iced):
    tool = runpy.run_path(str(ROOT / "tools" / "x86_signatures.py"))
    assert tool["TABLE"].read_text() == tool["render"]()
