"""Bytes that no decoder knows: newer extensions, invalid encodings and garbage."""

import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.isa.instruction import Kind

# Encoded by binutils 2.46; a wide test checks that.
NEWER = [
    ("add %r16,%rax", "d54801c0", "apx_f"),
    ("mov 0x10(%r17,%r18,8),%eax", "d5308b44d110", "apx_f"),
    ("movabs $0x1122334455667788,%r20", "d518bc8877665544332211", "apx_f"),
    ("pushp %rbx", "d50853", "apx_f"),
    ("jmpabs $0x1122334455", "d500a15544332211000000", "apx_f"),
    ("push2 %rbx,%rbp", "62f45418fff3", "apx_f"),
    ("add $0x1234,%rax,%rbx", "62f4e41881c034120000", "apx_f"),
    ("{nf} addw $0x1234,(%rax)", "62f47d0c81003412", "apx_f"),
    ("ccmpe {dfv=cf} $5,%eax", "62f40c0483f805", "apx_f"),
    ("cfcmovne (%rax),%ecx", "62f47c084508", "apx_f"),
    ("setzuo %al", "62f47f1840c0", "apx_f"),
    ("lzcnt %r16d,%eax", "f3d590bdc0", "abm apx_f"),
    ("shlx %r16d,%ebx,%ecx", "62f27d00f7cb", "apx_f bmi2"),
    ("kmovd %r16d,%k1", "62f97f0892c8", "apx_f avx512bw"),
    ("vmovdqu8 %ymm0,0x18(%r16)", "62f97f287f8018000000", "apx_f avx512bw avx512vl"),
    ("vaddps (%rax,%r17),%zmm1,%zmm2", "62f17048581408", "apx_f avx512f"),
    ("vcvtsd2si %xmm1,%r16", "62e1ff082dc1", "apx_f avx512f"),
    ("vaddbf16 %zmm1,%zmm2,%zmm3{%k1}", "62f56d4958d9", "avx10_2"),
    ("vminmaxps $1,{sae},%zmm1,%zmm2,%zmm3", "62f36d1852d901", "avx10_2"),
    ("vsqrtbf16 (%r16),%xmm1", "62fd7d085108", "apx_f avx10_2"),
    ("vmovrsb (%rax),%zmm1", "62f57f486f08", "avx10 movrs"),
    ("movrs (%rax),%ecx", "0f388b08", "movrs"),
    ("tdpbf8ps %tmm1,%tmm2,%tmm3", "c4e570fdda", "amx_fp8"),
    ("tilemovrow $1,%tmm1,%zmm2", "62f37d4807d101", "amx_avx512"),
    ("tileloaddrs (%rax,%rbx),%tmm1", "c4e27b4a0c18", "amx_movrs"),
    ("urdmsr $0x1b01,%rax", "c4e77bf8c0011b0000", "user_msr"),
    ("urdmsr %rbx,%rax", "f20f38f8d8", "user_msr"),
]

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
starts = st.sampled_from([b"", b"\x62", b"\x62\xf4", b"\xd5", b"\xc4", b"\x0f", b"\x8f", b"\xf0", b"\x66" * 13])
garbage = st.builds(bytes.__add__, starts, st.binary(max_size=40))
arches = st.sampled_from(["x86_64", "i386"])


@pytest.mark.parametrize(("text", "code", "needs"), NEWER)
def test_newer_extensions_are_guessed_with_the_right_length(x86, text, code, needs):
    data = bytes.fromhex(code)
    found, following = x86["x86_64"].sweep(data + b"\xc3", 0)
    assert (found.kind, found.data, found.needs) == (Kind.GUESSED, data, set(needs.split()))
    assert (found.text, found.exact, found.runs_as, following.mnemonic) == (None, False, None, "ret")
    assert "shape" in found.remark


@pytest.mark.wide
def test_the_newer_samples_are_what_the_assembler_makes(recent_binutils):
    listing = recent_binutils.listing("\n".join(text for text, _, _ in NEWER))
    assert [data.hex() for _, data, _ in listing] == [code for _, code, _ in NEWER]


@pytest.mark.wide
def test_every_evex_opcode_that_is_guessed_has_objdumps_length(iced, recent_binutils):
    guesses = []
    for table, pp, w, opcode, modrm in product(range(1, 8), range(4), (0, 1), range(256), (0xC2, 0x54, 0xFA)):
        found = iced["x86_64"].decode(bytes([0x62, 0xF0 | table, w << 7 | 0x7C | pp, 8, opcode, modrm]) + b"\x1a" * 9)
        # objdump 2.46 predates AVX10_V2_AUX, and it rejects a W bit that these instructions ignore.
        if found.kind is Kind.GUESSED and "avx10_v2_aux" not in found.needs and not (w and table == 4):
            guesses.append(found.data)
    source = "".join(f"at{n}: .byte {','.join(map(str, data))}\n" for n, data in enumerate(guesses))
    known = {data for _, data, text in recent_binutils.listing(source) if "(bad)" not in text}
    assert len(guesses) > 500
    assert [data.hex() for data in guesses if data not in known] == []


def test_apx_does_not_exist_in_32_bit_mode(x86):
    assert not any("apx_f" in x86["i386"].decode(bytes.fromhex(code)).needs for _, code, _ in NEWER)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("66c5f877", "66 prefix before VEX"),
        ("f362f17c4858c1", "F3 prefix before EVEX"),
        ("48c5f877", "REX prefix before VEX"),
        ("f0c5f877", "LOCK prefix before VEX"),
        ("48d51001c0", "REX prefix before REX2"),
        ("f001c8", "does not take a LOCK"),
        ("f00308", "does not take a LOCK"),
        ("06", "does not exist in 64-bit mode"),
        ("c4e07858c1", "map 0 is reserved"),
        ("62f17cc858c1", "zeroing without a mask"),
        ("62f17c6858c1", "length 3 is reserved"),
        ("c5f028c1", "vvvv"),
        ("66" * 15 + "90", "longer than 15 bytes"),
    ],
)
def test_an_invalid_encoding_says_why(x86, code, reason):
    found = x86["x86_64"].decode(bytes.fromhex(code))
    assert (found.kind, found.text, found.exact, found.needs) == (Kind.INVALID, None, False, set())
    assert reason in found.remark


@pytest.mark.parametrize(
    "code",
    [
        pytest.param("d5107400", id="REX2 before a conditional jump"),
        pytest.param("d510660f58c1", id="REX2 before a prefix"),
        pytest.param("d590ae20", id="REX2 before xsave"),
        pytest.param("62f47c2801c8", id="map 4 with a vector length"),
        pytest.param("62f47c0c11c8", id="adc without flags"),
        pytest.param("62f47c08fff0", id="push2 without ND"),
        pytest.param("62f1784858c1", id="X4 without an index"),
        pytest.param("62e17d4874c1", id="a mask register beyond k7"),
    ],
)
def test_what_apx_forbids_is_not_taken_for_apx(x86, code):
    assert x86["x86_64"].decode(bytes.fromhex(code) + bytes(8)).kind is Kind.INVALID


def test_the_start_of_an_instruction_is_truncated(x86, binutils):
    older = binutils.listing("vmovdqu8 %ymm0,0x1234(%rax); movabs $1<<40,%rax; lock incl (%rax); pfadd %mm1,%mm2")
    for data in [data for _, data, _ in older] + [bytes.fromhex(code) for _, code, _ in NEWER]:
        for size in range(len(data)):
            found = x86["x86_64"].decode(data[:size])
            assert (found.kind, found.text, found.exact) == (Kind.TRUNCATED, None, False), data[:size].hex()


@seeded
@given(arch=arches, data=garbage, address=st.integers(0, 2**64 - 1), syntax=st.sampled_from(["att", "intel"]))
def test_a_sweep_tiles_any_bytes(x86, arch, data, address, syntax):
    swept = list(x86[arch].sweep(data, address, syntax))
    assert b"".join(found.data for found in swept) == data
    for found in swept:
        assert found.address == address and 0 < len(found.data) <= 15
        address += len(found.data)


@seeded
@given(arch=arches, data=garbage)
def test_garbage_is_never_exactly_a_newer_extension(x86, arch, data):
    found = x86[arch].decode(data)
    assert found.decoded == (found.text is not None)
    assert found.decoded or not found.exact
    assert found.kind is Kind.GUESSED or not found.needs & {"apx_f", "avx10_2"}


def test_garbage_is_rarely_guessed(iced):
    generator = random.Random(0)
    kinds = [iced["x86_64"].decode(generator.randbytes(15)).kind for _ in range(20_000)]
    assert 0 < kinds.count(Kind.GUESSED) < kinds.count(Kind.INVALID) * 0.03
