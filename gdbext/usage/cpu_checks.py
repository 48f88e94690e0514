"""Whether a file detects CPU features at run time: by CPUID, an ifunc, the C library or /proc."""

from gdbext.elf.file import ElfFile
from gdbext.elf.relocations import has_ifunc
from gdbext.elf.symbols import symbol_tables
from gdbext.elf.unwind import bounds_in, file_unwind_table
from gdbext.isa import architecture

__all__ = ["CPU_FILES", "CPU_IMPORTS", "checks_cpu"]

_MAX_CODE_BYTES = 8 << 20
"""A file with more code than this is not searched, and the answer is unknown."""
_MAX_FUNCTION_BYTES = 1 << 14
_CPUID = b"\x0f\xa2"
# Symbols of libc and the compilers' run-time libraries that report CPU features, and the kernel's files that do.
CPU_IMPORTS = frozenset(
    {"getauxval", "__getauxval", "elf_aux_info", "__riscv_hwprobe", "__cpu_model", "__cpu_features2"}
    | {"__x86_get_cpu_features", "__x86_get_cpuid_feature_leaf", "_dl_x86_get_cpu_features"}
)
CPU_FILES = (b"/proc/cpuinfo", b"/proc/self/auxv")
_PROBING_SIGNS = (b"sigaction", b"setjmp", b"syscall", b"hwprobe")


def checks_cpu(elf: ElfFile) -> bool | None:
    code = [segment for segment in elf.loads if segment.executable]
    if sum(segment.file_size for segment in code) > _MAX_CODE_BYTES or len(elf.data) > 8 * _MAX_CODE_BYTES:
        return None
    imported = (s for table in symbol_tables(elf)[-1:] for s in table if not s.section)
    if has_ifunc(elf) or any(elf.string_at(symbol.name_offset) in CPU_IMPORTS for symbol in imported):
        return True
    if any(elf.data.find(name) >= 0 for name in CPU_FILES):
        return True
    if elf.header.machine.name not in ("x86_64", "i386"):
        # Only x86 has CPUID. Elsewhere a program may try an instruction under a SIGILL handler, or make a system call.
        return None if any(elf.data.find(sign) >= 0 for sign in _PROBING_SIGNS) or not elf.section(".dynsym") else False
    table = file_unwind_table(elf)
    isa = architecture(elf.header.machine.name)
    answer: bool | None = False
    for segment in code:
        data = elf.read_at(segment.offset, segment.file_size)
        at = data.find(_CPUID)
        while at >= 0:
            address = segment.address + at
            bounds = bounds_in(table, address)
            if bounds is None or address - bounds[0] > _MAX_FUNCTION_BYTES:
                answer = None
            else:
                *_, last = isa.sweep(elf.read(bounds[0], address - bounds[0] + len(_CPUID)), bounds[0])
                if last.mnemonic == "cpuid":
                    return True
            at = data.find(_CPUID, at + 1)
    return answer
