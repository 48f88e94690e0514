"""What real compilers record about the code at an address."""

import random
import re
import shutil
from pathlib import Path

import pytest

from gdbext.elf.dwarf.calls import statement_at
from gdbext.elf.file import ElfFile
from gdbext.elf.symbols import symbol_tables
from gdbext.evidence.code.build import build_of
from tests.support import process, tools
from tests.support.architectures import ARCHITECTURES

X86 = ARCHITECTURES["x86_64"]
SOURCE = "int frob(int a) { return a + 1; } int other(int a) { return a * 3; }"


def address_of(path, name):
    return symbol_tables(ElfFile(str(path)))[0].named(name).address


def built(path, name="frob", symbols=None):
    return build_of(ElfFile(str(path)), address_of(symbols or path, name))


def library(build, *flags, **options):
    return build.library(build.source(SOURCE), flags=flags, **options)


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize("form", ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gdwarf64", "-gz", "-flto", "-gsplit-dwarf"])
def test_gcc_records_the_flags_in_effect(build, arch, form):
    flags = ["-march=nehalem", "-march=haswell", "-mavx512f", "-mgfni", "-mno-gfni", "-mtune=skylake", "-mno-red-zone"]
    found = built(library(build, form, *flags, arch=arch))
    version = process.run(ARCHITECTURES[arch].tool("gcc"), "-dumpfullversion").stdout.strip()
    assert (found.compiler, found.language, found.native) == (f"gcc {version}", "c", False)
    assert set(found.flags) == {"-march=haswell", "-mavx512f"}


@pytest.mark.native_x86
def test_native_is_a_cpu_and_not_its_hundred_flags(build):
    cpu = re.search(r"-march=\s+(\S+)", process.run(X86.tool("gcc"), "-march=native", "-Q", "--help=target").stdout)[1]
    found = built(library(build, "-march=native", "-mxop"))
    assert (found.flags, found.native) == ((f"-march={cpu}", "-mxop"), True)


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("layout", ["-ffunction-sections", "-fno-function-sections"])
@pytest.mark.parametrize("record", ["-grecord-command-line", "-frecord-command-line"])
def test_clang_needs_no_index(build, form, layout, record):
    flags = ["-mavx2", "-fsanitize=undefined", "-fsanitize-trap=undefined"]
    path = library(build, "--target=x86_64-linux-gnu", form, layout, record, *flags, compiler=tools.require("clang"))
    found = built(path, "other")
    assert (found.compiler.split()[0], found.language, found.flags) == ("clang", "c", tuple(flags))


def test_each_unit_has_its_own_flags_and_language(build, tmp_path):
    source = build.source('extern "C" int fast() { return 1; }', "fast.cc")
    process.run(X86.tool("g++"), "-g", "-c", "-march=skylake-avx512", source, "-o", tmp_path / "fast.o").check()
    assembly = build.source(".globl raw; .type raw,@function; raw: ud2; .size raw,2\n", "raw.s")
    path = library(build, "-march=core2", tmp_path / "fast.o", assembly)
    found = [(b.language, b.flags) for b in (built(path, name) for name in ("frob", "fast", "raw"))]
    assert found == [("c", ("-march=core2",)), ("c++", ("-march=skylake-avx512",)), ("asm", ())]


def test_link_time_optimisation_lends_no_function_anothers_flags(build, tmp_path):
    source = build.source("int fast(int a) { return a; }")
    process.run(X86.tool("gcc"), "-g", "-c", "-flto", "-fPIC", "-march=haswell", source, "-o", tmp_path / "f.o").check()
    path = library(build, "-flto", "-march=core2", tmp_path / "f.o")
    assert (built(path, "fast").flags, built(path, "frob").flags) == (("-march=haswell",), ("-march=core2",))


def test_a_separate_debug_file_is_read(build, tmp_path):
    whole, stripped, debug = library(build, "-march=znver2"), tmp_path / "lib.so", tmp_path / "lib.debug"
    process.run(X86.tool("objcopy"), "--only-keep-debug", whole, debug).check()
    process.run(X86.tool("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", whole, stripped).check()
    assert built(stripped, symbols=whole).flags == ("-march=znver2",)


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5"])
def test_a_relative_build_folder_is_named_once(tmp_path, form):
    (tmp_path / "a.c").write_text(SOURCE)
    flags = [form, "-shared", f"-fdebug-prefix-map={tmp_path}=./src"]
    process.run(X86.tool("gcc"), *flags, "a.c", "-o", "a.so", cwd=tmp_path).check()
    assert statement_at(ElfFile(str(tmp_path / "a.so")), address_of(tmp_path / "a.so", "frob")).file == "src/a.c"


def test_recorded_switches_count_only_where_all_agree(build, tmp_path):
    flags = ["-g0", "-frecord-gcc-switches"]
    assert built(library(build, *flags, "-march=haswell")).flags == ("-march=haswell",)
    process.run(X86.tool("gcc"), *flags, "-c", "-mavx512f", build.source("void f(){}"), "-o", tmp_path / "f.o").check()
    assert built(library(build, *flags, "-march=haswell", tmp_path / "f.o")).flags == ()


def test_without_dwarf_only_mangling_and_notes_speak(build):
    assert built(library(build, "-g0")).language is None
    assert built(build.library(build.source(SOURCE, "a.cc"), flags=["-g0"]), "_Z4frobi").language == "c++"
    assert built(library(build, "-g0", "-Wl,-z,x86-64-v3")).isa_level == "x86-64-v3"
    assert built(library(build, "-march=haswell")).isa_level is None


def test_a_stripped_go_program_names_its_level(tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() {}\n")
    env = {"GOAMD64": "v3", "GOARCH": "amd64", "CGO_ENABLED": "0"}
    process.run(tools.require("go"), "build", "-ldflags=-s -w", "main.go", cwd=tmp_path, env=env).check()
    elf = ElfFile(str(tmp_path / "main"))
    found = build_of(elf, elf.header.entry)
    assert (found.language, found.flags) == ("go", ("GOAMD64=v3",))
    assert found.compiler.replace(" ", "") in process.run("go", "version").stdout


def test_a_stripped_program_is_rust_only_if_its_main_is(tmp_path):
    (tmp_path / "a.rs").write_text('fn main() {} #[no_mangle] pub extern "C" fn frob() { println!("a"); }')
    (tmp_path / "c.c").write_text("void frob(void); int main(void) { frob(); }")
    process.run(tools.require("rustc"), "a.rs", cwd=tmp_path).check()
    process.run("rustc", "--crate-type=staticlib", "a.rs", cwd=tmp_path).check()
    process.run("cc", "c.c", "liba.a", "-Wl,--gc-sections", "-o", "c", cwd=tmp_path).check()
    process.run("cc", "c.c", "liba.a", "-o", "whole", cwd=tmp_path).check()
    for name, language in (("a", "rust"), ("c", None), ("whole", None)):
        stripped = shutil.copy(tmp_path / name, tmp_path / f"{name}.stripped")
        process.run("strip", stripped).check()
        assert getattr(built(stripped, "main", tmp_path / name), "language", None) == language


@pytest.mark.parametrize("compiler", ["x86_64-linux-gnu-gcc", "clang"])
def test_damage_invents_no_flag(build, compiler):
    flags = ["-ffunction-sections", "-mavx2", *(["--target=x86_64-linux-gnu"] if compiler == "clang" else [])]
    path = library(build, *flags, compiler=tools.require(compiler))
    data, address, chance = Path(path).read_bytes(), address_of(path, "frob"), random.Random(0)
    start = ElfFile(str(path)).section(".comment").offset
    for _ in range(500):
        damaged = bytearray(data)
        for _ in range(20):
            damaged[chance.randrange(start, len(data))] = chance.choice([0, 1, 0x80, 0xFF])
        found = build_of(ElfFile("damaged", bytes(damaged)), address)
        assert found is None or all("-mavx2 -march=x86-64".count(flag) for flag in found.flags)
