"""The AArch64 decoder, against GNU binutils and against what faults under qemu."""

import random
import re
from collections import Counter

import pytest

from gdbext.cpu.process import cpu_of_process
from gdbext.isa import architecture
from gdbext.isa.capstone_base import demand_of
from gdbext.isa.instruction import Flow, Kind
from tests.support import process, tools
from tests.support.architectures import ARCHITECTURES
from tests.support.build import Builder

A64 = architecture("aarch64")
TARGET = ARCHITECTURES["aarch64"]
MARCH = "armv9.3-a+crypto+sha3+sm4+rng+memtag+sme+sve2-aes+sve2-bitperm+f64mm+cssc"
# Each runs safely where it runs at all: x0 and x1 point to scratch memory.
RUNNABLE = {
    "add x2, x3, #1": "",
    "fcvt h0, s1": "",
    "fmla v0.4s, v1.4s, v2.s[1]": "",
    "pmull v0.8h, v1.8b, v2.8b": "",
    "pmull v0.1q, v1.1d, v2.1d": "pmull",
    "aese v0.16b, v1.16b": "aes",
    "sha1h s0, s1": "sha1",
    "sha512su0 v0.2d, v1.2d": "sha512",
    "sm4e v0.4s, v1.4s": "sm4",
    "crc32cx w2, w2, x3": "crc32",
    "ldaddal w2, w2, [x0]": "atomics",
    "stadd x2, [x0]": "atomics",
    "casp x2, x3, x4, x5, [x0]": "atomics",
    "ldapr x2, [x0]": "lrcpc",
    "stlur x2, [x0, #16]": "ilrcpc",
    "sqrdmlah v0.4s, v1.4s, v2.4s": "asimdrdm",
    "sdot v0.4s, v1.16b, v2.16b": "asimddp",
    "fadd h0, h1, h2": "fphp",
    "fadd v0.8h, v1.8h, v2.8h": "asimdhp",
    "fcadd v0.8h, v1.8h, v2.8h, #90": "fcma asimdhp",
    "bfdot v0.4s, v1.8h, v2.8h": "bf16",
    "smmla v0.4s, v1.16b, v2.16b": "i8mm",
    "fjcvtzs w2, d0": "jscvt",
    "pacia x2, x3": "paca",
    "pacga x2, x3, x4": "pacg",
    "paciaz; xpaclri": "paca",
    "bti c": "bti",
    "cfinv": "flagm",
    "sb": "sb",
    "abs x2, x3": "cssc",
    "cntd x9": "sve",
    "ptrue p0.b": "sve",
    "mov z0.d, z1.d": "sve",
    "mul z0.s, z0.s, #3": "sve",
    "mul z0.s, z1.s, z2.s": "sve2",
    "bfdot z0.s, z1.h, z2.h": "sve svebf16",
    "rdsvl x2, #1": "sme",
    "smstart; smstop": "sme",
    "mrs x2, rndr": "rng",
    "mrs x2, tpidr2_el0": "sme",
    "mrs x2, tpidr_el0": "",
    "mrs x2, cntvct_el0": "",
    "dc cvau, x0": "",
}
NEVER_RUNS = {
    "udf #7": Kind.TRAP,
    "hlt #0": Kind.TRAP,
    "mrs x2, sctlr_el1": Kind.PRIVILEGED,
    "mrs x2, currentel": Kind.PRIVILEGED,
    "mrs x2, pmccntr_el0": Kind.PRIVILEGED,
    "msr tpidrro_el0, x2": Kind.PRIVILEGED,
    "msr daifset, #2": Kind.PRIVILEGED,
    "dc ivac, x0": Kind.PRIVILEGED,
    "tlbi vmalle1": Kind.PRIVILEGED,
    "hvc #0": Kind.PRIVILEGED,
    "eret": Kind.PRIVILEGED,
}
TRY_EACH = r"""
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
static sigjmp_buf back;
static _Alignas(64) char scratch[256];
static void faulted(int number) { siglongjmp(back, 1); }
extern void (*const trials[])(void *, void *);
int main(void) {
    signal(SIGILL, faulted);
    printf("%lu %lu\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
    for (volatile int i = 0; trials[i]; i++)
        if (sigsetjmp(back, 1)) puts("faults");
        else trials[i](scratch, scratch), puts("runs");
}
"""


@pytest.fixture
def listing(tmp_path):
    def assemble(source):
        """The address, bytes and text of each instruction, as objdump has them."""
        process.run(TARGET.tool("as"), f"-march={MARCH}", "-o", tmp_path / "a.o", input=source + "\n").check()
        printed = process.run(TARGET.tool("objdump"), "-dz", tmp_path / "a.o").check().stdout
        lines = re.findall(r"(?m)^ *(\w+):\t(\w{8}) \t(.*)", printed)
        return [(int(at, 16), bytes.fromhex(word)[::-1], text) for at, word, text in lines]

    return assemble


@pytest.fixture
def code(listing):
    return lambda source: b"".join(data for _, data, _ in listing(source))


def first_of_each(listing, sources):
    return listing("\n".join(source.split(";")[0] for source in sources))


def test_bytes_and_text_name_the_extension(listing):
    for (_, data, text), needs in zip(first_of_each(listing, RUNNABLE), RUNNABLE.values(), strict=True):
        for found in (A64.decode(data), A64.from_text(text)):
            assert (found.kind, found.needs, found.exact) == (Kind.ORDINARY, set(needs.split()), True), text


def test_aliases_and_rare_encodings_are_in_the_table(listing):
    rare = dict.fromkeys(["cset w0, eq", "sxtw x0, w1", "uxtl v0.8h, v1.8b", "bfc x1, #3, #4", "fmov x0, v1.d[1]"], "")
    rare |= {"dsb sy": "", "dmb ish": "", "ssbb": ""}
    rare |= {"ret": "", "retaa": "paca", "nop": "", "isb": "", "clrex": "", "yield": ""}
    rare |= {"ld64b x0, [x13]": "ls64", "not p7.b, p15/z, p4.b": "sve", "setffr": "sve", "zero {za}": "sme"}
    for (_, data, text), needs in zip(first_of_each(listing, rare), rare.values(), strict=True):
        for found in (A64.decode(data), A64.from_text(text)):
            assert (found.needs, found.exact) == (set(needs.split()), True), text


def test_bytes_and_text_tell_traps_from_privileged_instructions(listing):
    for (_, data, text), kind in zip(first_of_each(listing, NEVER_RUNS), NEVER_RUNS.values(), strict=True):
        assert A64.decode(data).kind is A64.from_text(text).kind is kind, text


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    sources = [*RUNNABLE, *NEVER_RUNS]
    builder = Builder(tmp_path_factory.mktemp("trials"))
    functions = "".join(f"t{n}: {source}; ret\n" for n, source in enumerate(sources))
    table = ", ".join(f"t{n}" for n in range(len(sources)))
    assembly = builder.source(f".arch {MARCH}\n{functions}.data\n.global trials\ntrials: .quad {table}, 0\n", "t.s")
    return sources, builder.program(builder.source(TRY_EACH), "aarch64", flags=("-static", str(assembly)))


@pytest.mark.parametrize("model", ["cortex-a53", "cortex-a72", "neoverse-n1", "a64fx", "max"])
def test_would_fault_agrees_with_qemu(model, trials, listing):
    sources, program = trials
    hwcaps, *outcomes = process.run(tools.require(TARGET.qemu), "-cpu", model, program).check().stdout.splitlines()
    cpu = cpu_of_process("aarch64", dict(zip((16, 26), map(int, hwcaps.split()), strict=True)), "aarch64", [])
    judged = 0
    for (_, data, text), outcome in zip(first_of_each(listing, sources), outcomes, strict=True):
        found = A64.decode(data)
        answers = set() if found.runs_as else {cpu.has(name) for name in found.needs}
        faults = found.kind is not Kind.ORDINARY or False in answers
        if faults or None not in answers:
            judged += 1
            assert faults == (outcome == "faults"), text
    assert judged > 0.8 * len(sources)


def test_objdumps_text_gives_what_the_bytes_give(listing):
    chance = random.Random(1)
    compared = 0
    for address, data, text in listing("\n".join(f".inst {chance.getrandbits(32)}" for _ in range(8000))):
        found = A64.decode(data, address)
        # binutils 2.40 prints some of SVE2.1's `while` encodings as `psel`.
        if found.decoded and not text.startswith((".inst", "psel")):
            compared += 1
            read = A64.from_text(text, address)
            assert read, text
            facts = [(i.kind, i.needs, i.flow, i.target, set(i.reads), i.writes) for i in (found, read)]
            assert facts[0] == facts[1], (found.text, text)
    assert compared > 2500


@pytest.mark.parametrize(
    "text",
    [
        *("", "add some salt", "mov %rax,%rbx", "add eax, 1", "ud2", "mov r0, #1", "vmov.i32 q8, #0", "mrs r0, apsr"),
        *("add s0,s1,s2", "addi sp,sp,-16", "at the end", "msr cpsr_c, #16", "ldr " + "1" * 5000 + "?"),
    ],
    ids=lambda text: text[:20],
)
def test_other_text_is_not_taken_for_aarch64(text):
    assert A64.from_text(text) is None


@pytest.mark.parametrize(
    ("text", "needs"),
    [("mrs x0, s3_3_c2_c4_0", "rng"), ("hint #0x22", "bti"), (".inst 0x04e0e3e9 ; undefined", "sve")],
)
def test_numbers_from_an_old_disassembler_are_decoded(text, needs):
    assert A64.from_text(text).needs == {needs}


@pytest.mark.parametrize(
    ("source", "remark"), [("mrs x0, midr_el1", "cpuid"), ("mrs x0, pmccntr_el0", "perf_user"), ("udf 0", "zeros")]
)
def test_a_remark_says_what_the_kind_does_not(code, source, remark):
    assert remark in A64.decode(code(source)).remark


@pytest.mark.parametrize(("word", "needs"), [(0xF4C10040, "cmpbr"), (0xBC210062, "lsfe"), (0x1E7A0083, "fprcvt")])
def test_encodings_newer_than_capstone_are_guessed(word, needs):
    found = A64.decode(word.to_bytes(4, "little"))
    assert (found.kind, found.needs, found.exact) == (Kind.GUESSED, {needs}, False)


@pytest.mark.parametrize(
    ("source", "reads", "writes"),
    [
        ("fadd s0, s1, s2", "v1 v2", "v0"),
        ("fmla v0.4s, v1.4s, v2.4s", "v0 v1 v2", "v0"),
        ("mov v3.s[1], w0", "v3", "v3"),
        ("ldp q0, q1, [sp]", "", "v0 v1"),
        ("st3 {v30.4s, v31.4s, v0.4s}, [x0]", "v30 v31 v0", ""),
        ("ldff1b {z1.b}, p2/z, [x0, x1]", "p2 ffr", "z1 ffr"),
        ("fmopa za1.s, p0/m, p1/m, z2.s, z3.s", "za p0 p1 z2 z3", "za"),
        ("fmov x0, d7", "v7", ""),
    ],
)
def test_registers_are_named_by_their_file(code, source, reads, writes):
    found = A64.decode(code(source))
    assert (found.reads, found.writes) == (tuple(reads.split()), tuple(writes.split()))


def test_flow_and_targets(code):
    swept = list(A64.sweep(code("1: bl 1b; b.ne 1b; tbz x0, #3, 1b; b 1b; blr x1; svc 0; brk 1000; ret"), 0x4000))
    assert [i.flow.value for i in swept] == ["call", "branch", "branch", "jump", "call", "syscall", "stop", "return"]
    assert [i.target for i in swept] == [0x4000] * 4 + [None] * 4
    assert swept[6].kind is Kind.ORDINARY


def test_a_plt_stub_names_its_slot(code):
    *_, add, jump = A64.sweep(code(".inst 0xb0000010; ldr x17, [x16, #24]; add x16, x16, #24; br x17"), 0x4010)
    assert (add.reference, jump.flow, jump.slot) == (0x5018, Flow.JUMP, 0x5018)


def test_an_overwritten_page_forms_no_address(code):
    *_, add = A64.sweep(code(".inst 0xb0000000; mov w0, #1; add x0, x0, #8"), 0x4000)
    assert add.reference is None


def test_any_bytes_are_tiled_and_counted_alike():
    data = random.Random(2).randbytes(40_002)
    swept = list(A64.sweep(data, 2**64 - 400))
    assert b"".join(i.data for i in swept) == data
    assert swept[-1].kind is Kind.TRUNCATED
    assert A64.census(data) == Counter(demand_of(i) for i in swept if i.decoded)
