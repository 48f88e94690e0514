"""What the ELF header's `e_machine` stands for, and how Linux lays out each machine's registers in a core."""

from typing import NamedTuple

__all__ = ["Machine", "machine_for", "machine_named"]


class Machine(NamedTuple):
    name: str
    number: int
    word_size: int
    gdb_name: str = ""
    """A pattern for gdb's names of the architecture."""
    registers: tuple[str, ...] = ()
    """The start of `elf_gregset_t`, by gdb's names."""
    pc: str = "pc"
    sp: str = "sp"


_X86_64 = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp"
_I386 = "ebx ecx edx esi edi ebp eax ds es fs gs orig_eax eip cs eflags esp"

_MACHINES = (
    Machine("x86_64", 62, 8, r"i386:x86-64", tuple(_X86_64.split()), "rip", "rsp"),
    Machine("x32", 62, 4, r"i386:x64-32"),
    Machine("i386", 3, 4, r"i386", tuple(_I386.split()), "eip", "esp"),
    Machine("aarch64", 183, 8, r"aarch64", (*(f"x{n}" for n in range(31)), "sp", "pc", "cpsr")),
    Machine("arm", 40, 4, r"arm", (*(f"r{n}" for n in range(13)), "sp", "lr", "pc", "cpsr")),
    Machine("riscv64", 243, 8, r"riscv:rv64", ("pc", "ra", "sp")),
    Machine("riscv32", 243, 4, r"riscv:rv32", ("pc", "ra", "sp")),
    Machine("ppc64", 21, 8, r"powerpc:common64", (*(f"r{n}" for n in range(32)), "pc"), sp="r1"),
    Machine("ppc", 20, 4, r"powerpc", (*(f"r{n}" for n in range(32)), "pc"), sp="r1"),
    Machine("s390x", 22, 8, r"s390:64", ("pswm", "pswa", *(f"r{n}" for n in range(16))), "pswa", "r15"),
    Machine("loongarch64", 258, 8, r"(?i)loongarch64", (*(f"r{n}" for n in range(32)), "orig_a0", "pc"), sp="r3"),
    Machine("mips64", 8, 8, r"mips:isa64"),
    Machine("mips", 8, 4, r"mips"),
    Machine("sparc64", 43, 8, r"sparc:v9"),
)


def machine_for(number: int, word_size: int) -> Machine:
    known = (m for m in _MACHINES if (m.number, m.word_size) == (number, word_size))
    return next(known, Machine(f"ELF machine {number}", number, word_size))


def machine_named(gdb_name: str) -> Machine:
    import re

    return next((m for m in _MACHINES if re.match(m.gdb_name, gdb_name)), Machine(gdb_name, 0, 8))
