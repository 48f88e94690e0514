"""Source lines from DWARF, against llvm-addr2line."""

import random
import re
import shutil

import pytest

from gdbext.elf.debug_file import debug_file
from gdbext.elf.dwarf import source_line_at
from gdbext.elf.file import ElfFile
from tests.support import process, tools
from tests.support.architectures import ARCHITECTURES

X86 = ARCHITECTURES["x86_64"]
# A header that gdbext takes for the toolchain's, with calls that are inlined two deep.
HEADER = """static inline __attribute__((always_inline)) int inner(volatile int *p) { return p[0] * p[1]; }
static inline __attribute__((always_inline)) int outer(volatile int *p)
{
    for (int i = 0; i < p[2]; i++) { int product = inner(p + i); if (product) return product; }
    return p[3];
}
"""
SOURCE = """#include "made_up_intrin.h"
static inline __attribute__((always_inline)) int own(volatile int *p) { return outer(p) + p[4]; }
int first(volatile int *p)
{
    p[5] = own(p);
    return inner(p + 6);
}
int second(volatile int *p) { return outer(p + 1); }
"""
FORMS = ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gdwarf64", "-gz", "-ffunction-sections"]


def inlining_library(build, compiler, *flags):
    header = build.source(HEADER, "made_up_intrin.h")
    # Without statement frontiers each address has one row, so gdb's choice among rows and addr2line's are the same.
    own = ["--target=x86_64-linux-gnu"] if compiler == "clang" else ["-gno-statement-frontiers"]
    command = tools.require("clang") if compiler == "clang" else None
    return build.library(
        build.source(SOURCE), flags=[f"-I{header.parent}", "-nostdlib", *own, *flags], compiler=command
    )


def addresses(binary, mnemonic=""):
    listing = process.run(X86.tool("objdump"), "-d", "--no-show-raw-insn", binary).check().stdout
    return [int(address, 16) for address in re.findall(rf"^ +(\w+):\t(?!nop|cs nop|xchg){mnemonic}", listing, re.M)]


def chains(binary, wanted):
    """For each address, its line and those of the inlined calls around it."""
    listing = process.run(tools.require("llvm-addr2line"), "-ia", "-e", binary, *map(hex, wanted)).check().stdout
    return [re.findall(r"^(/.*):(\d+)", part, re.M) for part in re.split(r"^0x\w+$", listing, flags=re.M)[1:]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_instruction_has_the_innermost_line_outside_the_toolchain(build, compiler, form):
    library = inlining_library(build, compiler, form)
    elf, wanted = ElfFile(str(library)), addresses(library)
    expected = chains(library, wanted)
    assert max(map(len, expected)) == 4
    for address, chain in zip(wanted, expected, strict=True):
        own = next((file, int(line)) for file, line in chain if "intrin" not in file)
        assert source_line_at(elf, address) == (None if chain[0][1] == "0" else own), hex(address)


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5"])
def test_an_intrinsic_is_placed_at_the_line_that_uses_it(build, form):
    text = "#include <immintrin.h>\n__m256i add(__m256i a, __m256i b)\n{\n    return _mm256_add_epi32(a, b);\n}\n"
    library = build.library(build.source(text, "add.c"), flags=["-mavx2", form])
    found = source_line_at(ElfFile(str(library)), *addresses(library, "vpaddd"))
    assert (found.file.rpartition("/")[2], found.line) == ("add.c", 4)


def test_code_that_the_linker_discarded_claims_no_address(build):
    text = 'void unused(void) { __asm__(".skip 0x10000"); }\nint main(void) { __builtin_trap(); }\n'
    program = build.program(build.source(text), flags=["-pie", "-fPIE", "-ffunction-sections", "-Wl,--gc-sections"])
    assert source_line_at(ElfFile(str(program)), *addresses(program, "ud2")).line == 2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_damaged_dwarf_gives_a_line_or_none(build, compiler, tmp_path):
    library = inlining_library(build, compiler)
    elf, address, chance = ElfFile(str(library)), addresses(library, "imul")[0], random.Random(1)
    sections = [section for section in elf.sections if elf.section_name(section).startswith(".debug_")]
    found = set()
    for number in range(500):
        data, section = bytearray(elf.data), chance.choice(sections)
        for _ in range(3):
            data[section.offset + chance.randrange(section.size)] = chance.choice([0, 0xFF, chance.randrange(256)])
        (tmp_path / str(number)).write_bytes(data)
        found.add(source_line_at(ElfFile(str(tmp_path / str(number))), address))
    assert {None, source_line_at(elf, address)} < found


def test_a_linked_debug_file_counts_only_if_it_is_of_the_same_build(build, tmp_path):
    library = build.library("frob.c").copy_to(tmp_path)
    objcopy, debug = X86.tool("objcopy"), tmp_path / "frob.debug"
    process.run(objcopy, "--only-keep-debug", library, debug).check()
    process.run(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", library).check()
    assert debug_file(ElfFile(str(library))).path == str(debug)
    shutil.copy(build.library("frob.c", flags=["-O0"]), debug)
    assert debug_file(ElfFile(str(library))) is None
