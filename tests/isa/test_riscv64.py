"""The RISC-V decoder against the GNU assembler, objdump and qemu."""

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

RISCV = architecture("riscv64")
TARGET = ARCHITECTURES["riscv64"]
AT_HWCAP = 16

# The assembler takes each line with that extension alone added to RV64GC.
SAMPLES = {
    "": "add a0,a1,a2; mulw a0,a1,a2; amoadd.w a0,a1,(a2); fmadd.d fa0,fa1,fa2,fa3; c.addi a0,1; fence.i; frcsr a0;"
    "rdtime a0; ebreak; c.ld a0,8(a1); fcvt.d.s fa0,fa1",
    "v": "vsetvli a0,a1,e32,m1,ta,ma; vadd.vv v1,v2,v3; vle32.v v4,(a0); vfmacc.vf v1,fa0,v2; csrr a0,vlenb;"
    "vcpop.m a0,v1; vmv.v.i v1,0; vnot.v v1,v2; vse32.v v1,(a0); csrwi vxrm,1",
    "zba": "sh1add a0,a1,a2; add.uw a0,a1,a2; zext.w a0,a1; slli.uw a0,a1,3",
    "zbb": "clz a0,a1; andn a0,a1,a2; rev8 a0,a1; max a0,a1,a2; zext.h a0,a1; sext.b a0,a1; rori a0,a1,5",
    "zbc": "clmul a0,a1,a2; clmulr a0,a1,a2",
    "zbs": "bset a0,a1,a2; bexti a0,a1,40",
    "zbkb": "pack a0,a1,a2; brev8 a0,a1",
    "zbkx": "xperm4 a0,a1,a2",
    "zknd": "aes64ds a0,a1,a2; aes64ks2 a0,a1,a2",
    "zkne": "aes64esm a0,a1,a2",
    "zknh": "sha256sig0 a0,a1",
    "zksed": "sm4ed a0,a1,a2,1",
    "zksh": "sm3p0 a0,a1",
    "zfh": "fadd.h fa0,fa1,fa2; fcvt.w.h a0,fa1",
    "zfhmin": "flh fa0,0(a0); fcvt.s.h fa0,fa1",
}
ALL = "rv64gcv" + "".join(f"_{name}" for name in SAMPLES if len(name) > 1)
ALWAYS_FAULT = "unimp; c.unimp; csrr a0,sstatus; csrr a0,mhartid; sret; mret; sfence.vma; csrw time,a0"


@pytest.fixture
def listing(tmp_path):
    """The bytes and objdump's text of each instruction in the source."""

    def assemble(source, march=ALL):
        path = tmp_path / "code.o"
        process.run(TARGET.tool("as"), f"-march={march}", "-o", path, input=source + "\n").check()
        return [(data, text) for _, data, text in disassembly(path)]

    return assemble


def disassembly(path, *options):
    printed = process.run(TARGET.tool("objdump"), "-dz", *options, path).check().stdout
    lines = re.findall(r"(?m)^ *(\w+):\t(\w+) *\t(.*)", printed)
    return [(int(at, 16), bytes.fromhex(word)[::-1], text) for at, word, text in lines]


@pytest.mark.parametrize("extension", SAMPLES)
def test_an_instruction_needs_the_extension_that_the_assembler_wants(listing, extension):
    for data, text in listing(SAMPLES[extension], f"rv64gc_{extension}".rstrip("_")):
        for found in (RISCV.decode(data + b"\xff\xff"), RISCV.from_text(text)):
            assert (found.kind, found.needs) == (Kind.ORDINARY, {extension} - {""}), text
        assert RISCV.decode(data + b"\xff\xff").data == data


@pytest.mark.parametrize(
    "enabled", [None, "", "v", "zba zbs zfhmin", "zbb zbc zknh", "zbkb zbkx zkne zksh", "v zfh zknd"]
)
def test_would_fault_agrees_with_qemu(build, listing, enabled):
    optional = [name for name in SAMPLES if name]
    present = set((enabled or "").split())
    # qemu 7.2 capitalises these two.
    spelling = {"zfh": "Zfh", "zfhmin": "Zfhmin"}
    qemu = tools.require(TARGET.qemu)
    if "version 7." not in process.run(qemu, "--version").stdout:
        spelling = {}
    switches = (f"{spelling.get(name, name)}={str(name in present).lower()}" for name in optional)
    model = "sifive-u54" if enabled is None else ",".join(["rv64", *switches])
    code = listing(";".join([*SAMPLES.values(), ALWAYS_FAULT]))
    program = build.program("riscv_tries.c", "riscv64")
    printed = process.run(qemu, "-cpu", model, program, *(data[::-1].hex() for data, _ in code)).check().stdout
    hwcap, *faulted = map(int, printed.split())
    cpu = cpu_of_process("riscv64", {AT_HWCAP: hwcap}, None, [])
    for (data, text), fault in zip(code, faulted, strict=True):
        found = RISCV.decode(data)
        refused = found.kind is not Kind.ORDINARY
        assert fault == (refused or not any(names <= present for names in (found.needs, *found.alternatives))), text
        support = cpu.support(found.needs, found.alternatives)
        assert support.unknown or fault == (refused or bool(support.missing)), text


@pytest.mark.parametrize(
    ("source", "kind", "mnemonic"),
    [
        ("unimp", Kind.TRAP, "unimp"),
        (".option norvc; unimp", Kind.TRAP, "unimp"),
        ("rdcycle a0", Kind.PRIVILEGED, "rdcycle"),
        ("csrrc a0,instret,zero", Kind.PRIVILEGED, "rdinstret"),
        ("csrr a0,hpmcounter7", Kind.PRIVILEGED, "csrr"),
        ("csrw satp,a0", Kind.PRIVILEGED, "csrw"),
        ("csrw vl,a0", Kind.PRIVILEGED, "csrw"),
        ("csrr a0,0x800", Kind.GUESSED, "csrr"),
    ],
)
def test_traps_and_forbidden_registers_are_told_from_bytes_and_text(listing, source, kind, mnemonic):
    [(data, text)] = listing(source)
    for found in (RISCV.decode(data), RISCV.from_text(text)):
        assert (found.kind, found.mnemonic) == (kind, mnemonic)


def test_a_counter_read_through_csrr_is_named_as_its_alias():
    assert RISCV.from_text("csrr a5, cycle").mnemonic == "rdcycle"


def test_zeros_are_a_trap_that_says_so():
    found = RISCV.decode(bytes(4))
    assert (found.kind, found.data) == (Kind.TRAP, bytes(2))
    assert "zeros" in found.remark


# Encodings from llvm-mc 22, for extensions that Debian's assembler lacks.
@pytest.mark.parametrize(
    ("code", "mnemonic", "needs"),
    [
        ("2f05b600", "amoadd.b", "zabha"),
        ("2f15b628", "amocas.h", "zabha zacas"),
        ("33d5c50e", "czero.eqz", "zicond"),
        ("8881", "c.lbu", "zcb"),
        ("719d", "c.zext.w", "zba zcb"),
        ("8160", "c.mop.1", "zcmop"),
        ("73c5c581", "mop.r.0", "zimop"),
    ],
)
def test_newer_extensions_are_named(code, mnemonic, needs):
    found = RISCV.decode(bytes.fromhex(code))
    assert (found.kind, found.mnemonic, found.needs) == (Kind.ORDINARY, mnemonic, set(needs.split()))


def test_a_hint_runs_as_a_nop(listing):
    [(data, _)] = listing("prefetch.r 0(a0)", "rv64gc_zicbop")
    assert (RISCV.decode(data).needs, RISCV.decode(data).runs_as) == ({"zicbop"}, "nop")


@pytest.mark.parametrize(
    ("source", "extension"),
    [
        ("th.addsl a0,a1,a2,1", "xtheadba"),
        ("th.ldd a0,a1,(a2),0,4", "xtheadmempair"),
        ("fadd.q fa0,fa1,fa2", "q"),
        (".insn r CUSTOM_3,0,0,a0,a1,a2", ""),
    ],
)
def test_custom_and_undecoded_extensions_are_guesses(listing, source, extension):
    [(data, _)] = listing(source, f"rv64gc_{extension}".rstrip("_"))
    found = RISCV.decode(data)
    assert (found.kind, found.needs, found.exact) == (Kind.GUESSED, {extension} - {""}, False)
    assert found.remark


@pytest.mark.parametrize(
    ("source", "reads", "writes"),
    [
        ("vadd.vv v1,v2,v3,v0.t", "v2 v3 v0", "v1"),
        ("vmacc.vx v1,a0,v3", "v1 v3", "v1"),
        ("vse8.v v4,(a0)", "v4", ""),
        ("vlseg3e8.v v4,(a0)", "", "v4 v5 v6"),
        ("vmv2r.v v2,v4", "v4 v5", "v2 v3"),
        ("vmv.x.s a0,v7", "v7", ""),
        ("vsext.vf2 v2,v4", "v4", "v2"),
    ],
)
def test_vector_registers_are_read_and_written(listing, source, reads, writes):
    [(data, _)] = listing(source)
    found = RISCV.decode(data)
    assert (found.reads, found.writes) == (tuple(reads.split()), tuple(writes.split()))


def test_a_sweep_follows_calls_branches_and_formed_addresses(listing):
    source = "auipc a0,0xfffff; addi a0,a0,-100; 1: beqz a0,1b; auipc ra,1; jalr 16(ra); jalr a5; ecall; ebreak; ret"
    found = list(RISCV.sweep(b"".join(data for data, _ in listing(".option norvc;" + source)), 0x5000))
    assert found[1].reference == 0x4000 - 100
    assert (found[2].flow, found[2].target) == (Flow.BRANCH, 0x5008)
    assert (found[4].flow, found[4].target) == (Flow.CALL, 0x601C)
    assert [i.flow for i in found[5:]] == [Flow.CALL, Flow.SYSCALL, Flow.STOP, Flow.RETURN]


def test_each_plt_stub_jumps_through_its_relocated_slot(build):
    program = build.program("riscv_tries.c", "riscv64")
    code = disassembly(program, "-j.plt")
    swept = RISCV.sweep(b"".join(data for _, data, _ in code), code[0][0])
    relocations = process.run(TARGET.tool("readelf"), "-rW", program).check().stdout
    slots = {int(at, 16) for at in re.findall(r"(?m)^(\w+) .*JUMP_SLOT", relocations)}
    assert slots
    assert slots <= {i.slot for i in swept if i.flow is Flow.JUMP}


def test_compiled_code_reads_the_same_from_objdumps_text(build):
    for address, data, text in disassembly(build.program("riscv_tries.c", "riscv64"), "-j.text"):
        if text not in ("ret", "nop"):
            ours, theirs = RISCV.decode(data, address), RISCV.from_text(text, address)
            assert (ours.kind, ours.needs, ours.flow, ours.target) == (theirs.kind, set(), theirs.flow, theirs.target)


@pytest.mark.parametrize(
    "text",
    ["add x0, x1, x2", "add %eax,%ebx", "vadd.f32 s0, s1, s2", "vmov.i32 q8, #0", "ret", "or else", "not a", "", "mul"],
)
def test_other_architectures_and_prose_are_not_recognised(text):
    assert RISCV.from_text(text) is None


def test_text_that_may_stand_for_a_zcb_instruction_is_not_exact():
    assert not RISCV.from_text("lbu a0,1(a1)").exact
    assert RISCV.from_text("lbu a0,8(a1)").exact


def test_a_word_that_objdump_could_not_decode_is_decoded(listing):
    [(_, text)] = listing(".insn 4,0x20c5a533", "rv64gc")
    assert RISCV.from_text(text).needs == {"zba"}


def test_any_bytes_are_tiled_by_a_sweep_and_counted_alike_by_the_census():
    generator = random.Random(5)
    for size in (*range(12), 20001):
        data = generator.randbytes(size)
        swept = list(RISCV.sweep(data, 2**64 - 30000))
        assert b"".join(i.data for i in swept) == data
        assert RISCV.census(data) == Counter(demand_of(i) for i in swept if i.decoded or (i.text and i.needs))
