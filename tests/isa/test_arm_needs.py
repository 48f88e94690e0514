"""What 32-bit Arm instructions need, held against binutils and against faults in qemu."""

import signal
from pathlib import Path

import pytest

from gdbext.cpu.process import cpu_of_process
from gdbext.isa import architecture
from gdbext.isa.instruction import Kind
from tests.isa.arm_support import TOOLCHAIN, assemble
from tests.support import process, tools

STATES = ["arm", "thumb"]
AT_HWCAP, AT_HWCAP2 = 16, 26
# By what they need in Arm state.
SAMPLES = {
    "": "adds r1, r2, r3; mla r1, r2, r3, r1; ldrex r1, [r0]; ldrexd r2, r3, [r0]; rev r1, r2; uxtb r1, r2; clrex;"
    "uadd8 r1, r2, r3; and r1, r2, #255; ldr r1, [r0, #4]; ldr r1, [r0, #-4]; pld [r0]; mrs r1, apsr;"
    "mrc p15, 0, r1, c13, c0, 3; mov ip, r1; ldrd r2, r3, [r0]; lsls r1, r2, #3; smlalbb r1, r2, r3, r3",
    "armv7": "movw r1, #4660; movt r1, #1; dmb ish; dsb sy; isb; ubfx r1, r2, #1, #3; bfi r1, r2, #1, #3;"
    "rbit r1, r2; mls r1, r2, r3, r1; pli [r0]",
    "idiva": "sdiv r1, r2, r0; udiv r1, r2, r0",
    "vfp": "vadd.f32 s0, s1, s2; vmul.f64 d0, d1, d2; vldr d0, [r0]; vstmia r0, {d0-d3}; vmov r1, r2, d0; vmov s0, r1;"
    "vmov.32 d0[1], r1; vmrs r1, fpscr; vmrs APSR_nzcv, fpscr; vcvt.f64.s32 d0, s0; vcmp.f32 s0, #0; vsqrt.f64 d0, d1",
    "vfpv3": "vmov.f32 s0, #1.0; vmov.f64 d0, #-2.5; vcvt.s32.f32 s0, s0, #4; vcvt.f64.u16 d0, d0, #4",
    "vfp vfpd32": "vadd.f64 d16, d1, d2; vldmia r0, {d14-d17}; vmov r1, r2, d31",
    "vfpv4": "vfma.f32 s0, s1, s2; vfnms.f64 d0, d1, d2",
    "neon": "vmov.i32 q8, #0; vadd.f32 d0, d1, d2; vmov.f32 d0, #1.0; vorr d0, d1, d1; vld1.8 {d16-d17}, [r0:128];"
    "vld2.16 {d0[1],d2[1]}, [r0]!; vld1.32 {d0[]}, [r0]; vdup.32 q0, r1; vmov.u8 r1, d0[1]; vmull.p8 q0, d2, d3;"
    "vcvt.s32.f32 q0, q1, #4; vtbl.8 d0, {d1-d2}, d3; vcge.s8 q0, q1, q2; vshll.u8 q0, d2, #1;"
    "vabs.s32 q0, q1; vneg.s16 d0, d1; vcvt.f32.s32 d0, d1; vmls.i16 q0, q1, d4[1]",
    "neon vfpv4": "vfma.f32 q0, q1, q2",
    "armv8": "lda r1, [r0]; stlb r1, [r0]; vselgt.f32 s0, s1, s2; vrintz.f64 d0, d1; vmaxnm.f32 s0, s1, s2;"
    "vcvta.s32.f32 s0, s1; vcvtb.f64.f16 d0, s2",
    "armv8 neon": "vrintn.f32 q0, q1; vminnm.f32 d0, d1, d2",
    "aes": "aese.8 q0, q1; aesimc.8 q0, q1",
    "pmull": "vmull.p64 q0, d2, d3",
    "sha1": "sha1c.32 q0, q1, q2; sha1h.32 q0, q1",
    "sha2": "sha256h.32 q0, q1, q2",
    "crc32": "crc32cw r1, r2, r3",
    "fphp": "vadd.f16 s0, s1, s2; vldr.16 s0, [r0]; vins.f16 s0, s1; vmov.f16 r1, s0; vcvt.s32.f16 s0, s1",
    "asimdhp": "vadd.f16 q0, q1, q2; vcvt.s16.f16 d0, d1",
    "asimddp": "vsdot.s8 q0, q1, q2",
    "asimdfhm": "vfmal.f16 d0, s2, s3",
    "asimdbf16": "vdot.bf16 q0, q1, q2; vcvtb.bf16.f32 s0, s1",
    "i8mm": "vsmmla.s8 q0, q1, q2; vusdot.s8 d0, d1, d2",
    "trap": "udf #7; udf #254",
    "privileged": "mrc p15, 0, r1, c1, c0, 0; mrc p15, 0, r1, c9, c13, 0; mcr p15, 0, r1, c13, c0, 3; vmrs r1, fpexc;"
    "vmrs r1, mvfr0; mrs r1, spsr; mrc p14, 0, r1, c0, c1, 0",
}
# qemu 7.2 runs these without checking for their extension.
UNCHECKED = ("vldr.16", "vfma.f32 q")
ROWS = [(needs, source.strip()) for needs, sources in SAMPLES.items() for source in sources.split(";")]


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    return {state: assemble(folder, state, *(source for _, source in ROWS))[: len(ROWS)] for state in STATES}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    program = tmp_path_factory.mktemp("arm") / "arm_try"
    process.run(TOOLCHAIN.tool("gcc"), "-static", "-o", program, Path(__file__).with_name("arm_try.c")).check()

    def run(model, state, encodings):
        command = (tools.require(TOOLCHAIN.qemu), "-cpu", model, program, state, *(data.hex() for data in encodings))
        platform, hwcap, hwcap2, *signals = process.run(*command).check().stdout.split()
        cpu = cpu_of_process("arm", {AT_HWCAP: int(hwcap), AT_HWCAP2: int(hwcap2)}, platform, [])
        return cpu, [int(number) for number in signals]

    return run


def test_each_arm_instruction_needs_its_extension(lines):
    found = [architecture("arm").decode(line.data) for line in lines["arm"]]
    said = [" ".join(sorted(i.needs)) if i.kind is Kind.ORDINARY else i.kind.value for i in found]
    assert [(needs, source) for needs, (_, source) in zip(said, ROWS, strict=True)] == ROWS


@pytest.mark.parametrize("state", STATES)
def test_text_says_what_the_bytes_say(lines, state):
    arch = architecture(state)
    for line in lines[state]:
        found = arch.decode(line.data)
        for text in (line.text, found.text):
            read = arch.from_text(text)
            assert read, text
            assert (read.kind, read.needs, read.reads, read.writes) == (
                found.kind,
                found.needs,
                found.reads,
                found.writes,
            ), text


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("model", ["arm1176", "cortex-a8", "cortex-a9", "cortex-a15", "max"])
def test_would_fault_agrees_with_qemu(lines, trial, model, state):
    found = [architecture(state).decode(line.data) for line in lines[state]]
    found = [i for i in found if not i.text.startswith(UNCHECKED)]
    if (model, state) == ("arm1176", "thumb"):
        # Armv6K takes each half of a 32-bit instruction for half of a `bl`, and jumps anywhere.
        found = [i for i in found if len(i.data) == 2]
    cpu, signals = trial(model, state, [i.data for i in found])
    said, real = {}, {}
    for instruction, number in zip(found, signals, strict=True):
        support = cpu.support(instruction.needs, instruction.alternatives)
        if support.missing or not support.unknown:
            said[instruction.text] = instruction.kind is not Kind.ORDINARY or bool(support.missing)
            real[instruction.text] = number == signal.SIGILL
    assert said == real
    assert len(said) > 0.8 * len(found)


@pytest.mark.parametrize(("state", "source"), [("arm", "udf #16"), ("thumb", "udf.n #1"), ("thumb", "udf.w #0")])
def test_linux_breakpoints_are_said_to_give_sigtrap(tmp_path, trial, state, source):
    breakpoint, other = assemble(tmp_path, state, source, source + "+1")[:2]
    assert trial("max", state, [breakpoint.data, other.data])[1] == [signal.SIGTRAP, signal.SIGILL]
    assert "SIGTRAP" in architecture(state).decode(breakpoint.data).remark
    assert architecture(state).decode(other.data).remark is None


@pytest.mark.parametrize(
    ("source", "kind", "exact", "remark"),
    [
        ("swp r1, r2, [r0]", Kind.ORDINARY, True, "abi.swp"),
        ("mrc p15, 0, r1, c9, c13, 0", Kind.PRIVILEGED, True, "cycle counter"),
        ("mrrc p15, 1, r1, r2, c14", Kind.ORDINARY, False, "generic timer"),
        ("vcvtb.f32.f16 s0, s1", Kind.ORDINARY, False, "half-precision"),
        ("cdp p7, 0, c1, c2, c3, 0", Kind.INVALID, True, "coprocessor"),
    ],
)
def test_what_no_flag_settles_has_a_remark(tmp_path, source, kind, exact, remark):
    (line,) = assemble(tmp_path, "arm", source, prelude=".arch armv7-a\n.fpu vfpv4")
    found = architecture("arm").decode(line.data)
    assert (found.kind, found.exact) == (kind, exact)
    assert remark in found.remark


def test_a_newer_hint_runs_as_a_nop_on_armv6(tmp_path, trial):
    (line,) = assemble(tmp_path, "arm", "sevl")
    assert trial("arm1176", "arm", [line.data])[1] == [0]
    assert architecture("arm").decode(line.data).runs_as == "nop"


@pytest.mark.parametrize(
    "text", ["ldr.w r1, [r0, #4]", "addeq.w r0, r1, r2", "cbz r0, 0x10 <f+4>", "itte cc", "orn r0, r1, r2"]
)
def test_arm_reads_thumb_text(text):
    assert architecture("arm").from_text(text).needs == {"armv7"}


def test_text_that_fits_both_states_says_so():
    arm = architecture("arm")
    assert arm.from_text("sdiv r0, r1, r2").alternatives == ({"idivt"},)
    assert arm.from_text("sdiv r0, r1, r2", 0x1002).needs == {"idivt"}
    assert not arm.from_text("mla r0, r1, r2, r3").exact
    assert arm.from_text("bne.n 10d8 <f+0x4>").target == 0x10D8


@pytest.mark.parametrize(
    "text",
    [
        *("", "and so on", "it is", "push %rbp", "push r12", "mov r8,0x10", "mov r8,[r9]", "vmovaps %ymm0,%ymm1"),
        *("add x0, x1, x2", "b.eq 0x10", "ldr d0, [sp]", "sdiv w0, w1, w2", "aese v0.16b, v1.16b", "sha1h s0, w1"),
        *("add s0,s1,s2", "add sp,sp,-16", "beq a0,a1,0x10", "vadd.vv v1,v2,v3", "vadd.i8 q16, q0, q0", "vadd"),
    ],
)
def test_other_text_is_not_arm(text):
    assert architecture("arm").from_text(text) is None
