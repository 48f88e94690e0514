"""Registers, control flow and addresses in 32-bit Arm code."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.isa import architecture
from gdbext.isa.capstone_base import demand_of
from gdbext.isa.instruction import Flow, Kind
from tests.isa.arm_support import TOOLCHAIN, assemble, code, listing
from tests.support import process

both_states = pytest.mark.parametrize("state", ["arm", "thumb"])
# Source: what it reads, and what it writes.
ACCESSES = {
    "vadd.i8 q0, q1, q2": ("q1 q2", "q0"),
    "vmla.f32 s0, s1, s2": ("s0 s1 s2", "s0"),
    "vcmp.f64 d0, d1": ("d0 d1", ""),
    "vpush {d8-d10}": ("d8 d9 d10", ""),
    "vld1.8 {d0-d1}, [r0]": ("", "d0 d1"),
    "vld1.8 {d0[1]}, [r0]": ("d0", "d0"),
    "vmov r0, r1, d3": ("d3", ""),
    "vmov s0, s1, r0, r1": ("", "s0 s1"),
    "vzip.8 d0, d1": ("d0 d1", "d0 d1"),
    "vbic.i32 q1, #1": ("q1", "q1"),
}
FLOWS = {
    "bl 1b": Flow.CALL,
    "blx r3": Flow.CALL,
    "b 1b": Flow.JUMP,
    "bls 1b": Flow.BRANCH,
    "bx r3": Flow.JUMP,
    "bx lr": Flow.RETURN,
    "pop {r4, pc}": Flow.RETURN,
    "pop {pc}": Flow.RETURN,
    "push {r4, lr}": Flow.NEXT,
    "svc 0": Flow.SYSCALL,
    "udf #2": Flow.STOP,
}


def sweep(state, lines, start=0):
    return list(architecture(state).sweep(code(lines), start))


@both_states
def test_vector_registers_are_named_as_written(tmp_path, state):
    found = sweep(state, assemble(tmp_path, state, *ACCESSES))
    assert [(" ".join(i.reads), " ".join(i.writes)) for i in found] == list(ACCESSES.values())
    assert [architecture(state).register_bits(name) for name in ("s31", "d31", "q15", "r0")] == [32, 64, 128, None]


@both_states
def test_flow_and_targets(tmp_path, state):
    found = sweep(state, assemble(tmp_path, state, "1:", *FLOWS), 0xB6F00000)[: len(FLOWS)]
    assert [i.flow for i in found] == list(FLOWS.values())
    assert [i.target for i in found] == [0xB6F00000 if "1b" in source else None for source in FLOWS]


def test_an_it_block_makes_its_own_instructions_conditional_and_no_others(tmp_path):
    source = ["itete gt", "addgt r0, r1, r2", "vmovle.f32 s0, s1", "addsgt.w r0, r1, #1", "bxle lr", "adds r0, r1, r2"]
    lines = assemble(tmp_path, "thumb", *source)
    found = sweep("thumb", lines)
    assert [i.text for i in found] == source
    assert found[4].flow is Flow.BRANCH
    architecture("thumb").decode(lines[0].data)
    assert architecture("thumb").decode(lines[4].data).text == "bx lr"


@both_states
def test_a_literal_pool_is_not_taken_for_code(tmp_path, state):
    source = ["movs r1, r2", "ldr r0, 1f", "bx lr", ".align 2", "1: vadd.i8 q0, q1, q2", "aese.8 q0, q1"]
    counts = architecture(state).census(code(assemble(tmp_path, state, *source)))
    assert {name for demand in counts for name in demand.needs} - {"armv7"} == {"aes"}


@both_states
def test_addresses_formed_in_registers_are_references(tmp_path, state):
    ahead = 8 if state == "arm" else 4
    source = ["ldr r0, 2f", "movw r1, #0x5678", "1: add r0, pc", "movt r1, #0x1234", "adr r2, 3f", "bx lr"]
    lines = assemble(tmp_path, state, *source, ".align 2", f"2: .word 3f - 1b - {ahead}", "3: .word 0")
    label = 0x8000 + lines[-1].address
    assert [i.reference for i in sweep(state, lines, 0x8000)[1:5]] == [None, label, 0x12345678, label]


def test_a_plt_stub_has_the_slot_that_the_linker_relocates(tmp_path):
    library = tmp_path / "lib.so"
    source = "void f(void), g(void); void h(void) { f(); g(); }"
    process.run(TOOLCHAIN.tool("gcc"), "-shared", "-fPIC", "-o", library, "-xc", "-", input=source).check()
    relocations = process.run(TOOLCHAIN.tool("objdump"), "-R", library).check().stdout
    slots = {int(address, 16) for address in re.findall(r"(\w+) R_ARM_JUMP_SLOT", relocations)}
    lines = listing(library, "-j.plt")
    assert len(slots) >= 2
    assert slots <= {i.slot for i in sweep("arm", lines, lines[0].address)}


def test_the_first_half_of_a_wide_instruction_is_truncated(tmp_path):
    (line,) = assemble(tmp_path, "thumb", "dmb ish")
    assert {architecture("thumb").decode(line.data[:size]).kind for size in range(4)} == {Kind.TRUNCATED}


@both_states
@settings(derandomize=True, deadline=None, max_examples=150)
@given(data=st.binary(max_size=200), address=st.integers(0, 2**32 - 1))
def test_any_bytes_are_tiled_and_counted(state, data, address):
    arch = architecture(state)
    found = list(arch.sweep(data, address))
    assert b"".join(i.data for i in found) == data
    assert data.startswith(arch.decode(data).data)
    assert arch.census(data) == Counter(demand_of(i) for i in arch.sweep(data, 0) if i.decoded)
