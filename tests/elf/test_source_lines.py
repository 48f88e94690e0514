"""Inlined calls and source lines from DWARF, against llvm-addr2line."""

import json
import os
import random
import re
import shutil

import pytest

from gdbext.elf.debug_file import debug_file
from gdbext.elf.dwarf.calls import calls_at, compiled_from, statement_at
from gdbext.elf.file import ElfFile
from tests.support import process, tools
from tests.support.architectures import ARCHITECTURES
from tests.support.paths import PROGRAMS

X86 = ARCHITECTURES["x86_64"]
# A header with calls that are inlined two deep.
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
FORMS = ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gdwarf64", "-gz", "-ffunction-sections", "-gsplit-dwarf"]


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
    """For each address, the function and the line of each frame."""
    command = [tools.require("llvm-addr2line"), "-if", "--output-style=JSON", "-e", binary, *map(hex, wanted)]
    return [
        [
            (frame["FunctionName"], (os.path.normpath(frame["FileName"]), frame["Line"]) if frame["Line"] else None)
            for frame in answer["Symbol"]
        ]
        for answer in json.loads(process.run(*command).check().stdout)
    ]


def deepest_of_equal_chains(binary, wanted=None, unsplit=None):
    elf, wanted = ElfFile(str(binary)), wanted or addresses(binary)
    wanted = random.Random(0).sample(wanted, min(200, len(wanted)))
    expected = {
        address: chain for address, chain in zip(wanted, chains(unsplit or binary, wanted), strict=True) if chain[-1][1]
    }
    for address, (*inlined, (_, line)) in expected.items():
        # llvm-addr2line names the outermost function by its symbol, which may be that of a clone.
        *ours, outermost = calls_at(elf, address)
        assert (ours, outermost.place) == (inlined, line), hex(address)
    return max(map(len, expected.values()))


def templates(folder, compiler, *flags):
    command = [X86.tool("g++")] if compiler == "gcc" else [tools.require("clang++"), "--target=x86_64-linux-gnu"]
    # Another unit comes first, so that this one's parts do not start their sections.
    (folder / "first.cc").write_text(
        "int first(int *p) { for (int i = 0; i < *p; i++) { int n = p[i]; p[n]++; } return 0; }"
    )
    process.run(*command, "-g", "-O3", *flags, "-c", "first.cc", PROGRAMS / "templates.cc", cwd=folder).check()
    process.run(*command, "-g", "-O3", *flags, "first.o", "templates.o", "-o", "program", cwd=folder).check()
    return folder / "program"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_instruction_of_c_has_its_inlined_calls(build, compiler, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where clang leaves a .dwo file
    # llvm-addr2line 14 misses calls in clang's split units, so it reads the same code unsplit.
    unsplit = inlining_library(build, compiler) if form == "-gsplit-dwarf" else None
    assert deepest_of_equal_chains(inlining_library(build, compiler, form), unsplit=unsplit) == 4


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", ["-gdwarf-4"]), ("gcc", ["-flto"]), ("gcc", ["-gsplit-dwarf", "-gdwarf-5"]), ("clang", ["-gdwarf-5"])],
)
def test_templates_have_their_inlined_calls(compiler, flags, tmp_path):
    assert deepest_of_equal_chains(templates(tmp_path, compiler, *flags)) > 4


@pytest.mark.parametrize(("compiler", "form"), [("gcc", "-gdwarf-4"), ("clang", "-gdwarf-5")])
def test_split_units_are_found_in_a_package(compiler, form, tmp_path):
    unsplit = templates(tmp_path, compiler, form).rename(tmp_path / "unsplit")
    program = templates(tmp_path, compiler, "-gsplit-dwarf", form)
    process.run(tools.require("llvm-dwp"), "first.dwo", "templates.dwo", "-o", "program.dwp", cwd=tmp_path).check()
    for dwo in tmp_path.glob("*.dwo"):
        dwo.unlink()
    assert deepest_of_equal_chains(program, unsplit=unsplit) > 4


def test_a_split_unit_of_another_build_is_not_read(tmp_path):
    (tmp_path / "a.c").write_text("int f(int a) { return a * a; }")
    gcc = [X86.tool("gcc"), "-g", "-gsplit-dwarf", "-c", "a.c"]
    process.run(*gcc, "-mavx2", cwd=tmp_path).check()
    process.run(X86.tool("gcc"), "-shared", "a.o", "-o", "a.so", cwd=tmp_path).check()
    path, (address,) = str(tmp_path / "a.so"), addresses(tmp_path / "a.so", "imul")
    assert "-mavx2" in compiled_from(ElfFile(path), address).producer
    (tmp_path / "a.c").write_text("int g(void) { return 0; }")
    process.run(*gcc, "-mavx512f", cwd=tmp_path).check()
    assert compiled_from(ElfFile(path), address).producer is None
    assert calls_at(ElfFile(path), address) == ((None, (str(tmp_path / "a.c"), 1)),)


def test_rust_has_its_inlined_calls(tmp_path):
    text = "#[no_mangle] pub fn total(v: &[i32]) -> i32 { v.iter().map(|x| x ^ 5).sum() }"
    (tmp_path / "a.rs").write_text(text)
    process.run(tools.require("rustc"), "-g", "-O", "--crate-type=cdylib", "a.rs", cwd=tmp_path).check()
    library = tmp_path / "liba.so"
    symbols = process.run("nm", "-S", library).check().stdout
    start, size = (int(number, 16) for number in re.search(r"^(\w+) (\w+) T total$", symbols, re.M).groups())
    assert deepest_of_equal_chains(library, range(start, start + size)) > 3


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5"])
def test_an_intrinsic_is_placed_at_the_line_that_uses_it(build, form):
    text = "#include <immintrin.h>\n__m256i add(__m256i a, __m256i b)\n{\n    return _mm256_add_epi32(a, b);\n}\n"
    library = build.library(build.source(text, "add.c"), flags=["-mavx2", form])
    user = calls_at(ElfFile(str(library)), *addresses(library, "vpaddd"))[-1]
    assert (user.function, os.path.basename(user.place.file), user.place.line) == ("add", "add.c", 4)


def test_code_that_the_linker_discarded_claims_no_address(build):
    text = 'void unused(void) { __asm__(".skip 0x10000"); }\nint main(void) { __builtin_trap(); }\n'
    program = build.program(build.source(text), flags=["-pie", "-fPIE", "-ffunction-sections", "-Wl,--gc-sections"])
    assert statement_at(ElfFile(str(program)), *addresses(program, "ud2")).line == 2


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
        damaged = ElfFile(str(tmp_path / str(number)))
        compiled_from(damaged, address)
        found.add(calls_at(damaged, address))
    assert {(), calls_at(elf, address)} < found


def test_a_linked_debug_file_counts_only_if_it_is_of_the_same_build(build, tmp_path):
    library = build.library("frob.c").copy_to(tmp_path)
    objcopy, debug = X86.tool("objcopy"), tmp_path / "frob.debug"
    process.run(objcopy, "--only-keep-debug", library, debug).check()
    process.run(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", library).check()
    assert debug_file(ElfFile(str(library))).path == str(debug)
    shutil.copy(build.library("frob.c", flags=["-O0"]), debug)
    assert debug_file(ElfFile(str(library))) is None
