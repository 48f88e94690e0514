"""Text, registers and control flow."""

import pytest

from gdbext.isa.instruction import Flow

COMMON_CODE = """
    vmovdqu8 %ymm0,0x18(%rax); vpaddd 0x40(%rdi,%rcx,4),%zmm1,%zmm2{%k1}{z}; vaddps {rn-sae},%zmm1,%zmm2,%zmm3
    vgatherdps (%rax,%zmm5,4),%zmm1{%k1}; vcmpps $0x20,{sae},%zmm1,%zmm2,%k1; vpternlogd $0xca,%zmm1,%zmm2,%zmm3
    vfmadd231pd 0x1abc(%rip),%ymm1,%ymm2; vpbroadcastq %rax,%xmm0; kmovd %k1,%eax; paddb (%rax),%mm1; vzeroupper
    mov %fs:0x28,%rax; mov -0x8(%rbp),%edi; movabs $0x1122334455667788,%rax; cmpq $0x0,0x8(%rsp); lea (%rax,%rax),%ecx
    call *0x10(%rax); jmp *%rax; push 0x8(%rbx); imul $0x3c,%eax,%eax; xchg %eax,(%rdi); lock cmpxchg %edx,(%rdi)
    nopl 0x0(%rax,%rax,1); popcnt %rdi,%rax; shlx %eax,%ebx,%ecx; ud1 0x16(%eax),%eax; ud2; endbr64; repz ret
"""


@pytest.mark.parametrize("syntax", ["att", "intel"])
def test_text_is_what_objdump_prints(iced, binutils, syntax):
    listing = binutils.listing(COMMON_CODE, syntax=syntax)
    swept = iced["x86_64"].sweep(b"".join(data for _, data, _ in listing), 0, syntax)
    assert [(found.address, found.data, found.text) for found in swept] == listing


@pytest.mark.parametrize(
    ("text", "reads", "writes"),
    [
        ("vpxor %xmm0,%xmm0,%xmm0", "", "xmm0"),
        ("pxor %xmm1,%xmm0", "xmm0 xmm1", "xmm0"),
        ("vmovdqu8 %ymm0,0x18(%rax)", "ymm0", ""),
        ("vcvtpd2ps %ymm1,%xmm1", "ymm1", "xmm1"),
        ("vcvtps2pd %xmm1,%ymm1", "xmm1", "ymm1"),
        ("vaddps %ymm1,%ymm2,%ymm3{%k1}", "ymm1 ymm2 ymm3 k1", "ymm3"),
        ("vaddps %ymm1,%ymm2,%ymm3{%k1}{z}", "ymm1 ymm2 k1", "ymm3"),
        ("vpcmpeqb %zmm1,%zmm2,%k3", "zmm1 zmm2", "k3"),
        ("vgatherdps (%rax,%zmm5,4),%zmm1{%k1}", "zmm1 zmm5 k1", "zmm1 k1"),
        ("blendvps %xmm1,%xmm2", "xmm0 xmm1 xmm2", "xmm2"),
        ("sha256rnds2 %xmm1,%xmm2", "xmm0 xmm1 xmm2", "xmm2"),
        ("vpcmpistrm $0,%xmm1,%xmm2", "xmm1 xmm2", "xmm0"),
        ("paddb %mm1,%mm2", "mm1 mm2", "mm2"),
        ("vzeroupper", "", ""),
        ("xrstor (%rax)", "", ""),
        ("add %eax,%ecx", "", ""),
    ],
)
def test_registers_are_named_at_the_width_used_implicit_ones_too(x86, binutils, text, reads, writes):
    found = x86["x86_64"].decode(binutils.assemble(text))
    assert (sorted(found.reads), sorted(found.writes)) == (sorted(reads.split()), sorted(writes.split()))


def test_tile_registers_count_but_have_no_vector_width(iced, binutils):
    arch = iced["x86_64"]
    found = arch.decode(binutils.assemble("tdpbssd %tmm1,%tmm2,%tmm3"))
    assert (sorted(found.reads), found.writes) == (["tmm1", "tmm2", "tmm3"], ("tmm3",))
    assert [arch.register_bits(name) for name in ("tmm1", "k1", "mm0", "zmm31")] == [None, None, 64, 512]


@pytest.mark.parametrize(
    ("arch", "text", "flow", "target", "slot"),
    [
        ("x86_64", "call .+0x40", Flow.CALL, 0x1040, None),
        ("x86_64", "jne .-0x10", Flow.BRANCH, 0xFF0, None),
        ("x86_64", "bnd jmp *0x20(%rip)", Flow.JUMP, None, 0x1027),
        ("x86_64", "call *0x20(%rax)", Flow.CALL, None, None),
        ("x86_64", "lea 0x20(%rip),%rax", Flow.NEXT, None, None),
        ("x86_64", "ret $8", Flow.RETURN, None, None),
        ("x86_64", "syscall", Flow.SYSCALL, None, None),
        ("x86_64", "ud2", Flow.STOP, None, None),
        ("i386", "jmp *0x804a00c", Flow.JUMP, None, 0x804A00C),
        ("i386", "call *%gs:0x10", Flow.CALL, None, None),
        ("i386", "int $0x80", Flow.SYSCALL, None, None),
    ],
)
def test_flow_and_destination(x86, binutils, arch, text, flow, target, slot):
    found = x86[arch].decode(binutils.assemble(text, arch), 0x1000)
    assert (found.flow, found.target, found.slot) == (flow, target, slot)


def test_without_an_address_a_relative_target_is_unknown(x86, binutils):
    assert x86["x86_64"].decode(binutils.assemble("call .+0x40")).target is None
