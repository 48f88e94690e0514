"""Function bounds and source lines, against binutils."""

import re
import shutil

import pytest

from gdbext.elf.dwarf import debug_file, debug_info
from gdbext.elf.file import ElfFile
from gdbext.elf.gopclntab import go_function_at
from gdbext.elf.symbols import function_at, symbol_tables
from gdbext.elf.unwind import bounds_in, file_unwind_table
from tests.support import process, snippet, tools
from tests.support.architectures import ARCHITECTURES


def binutils(tool, binary, *options):
    return process.run(ARCHITECTURES[getattr(binary, "arch", "x86_64")].tool(tool), *options, binary).check().stdout


def sized_functions(binary):
    rows = re.findall(r"^(\w+) (\w+) [Tt] (\S+)$", binutils("nm", binary, "-S"), re.MULTILINE)
    return [(name, int(start, 16), int(size, 16)) for start, size, name in rows]


@pytest.fixture(params=["x86_64", "i386"])
def static_program(build, request):
    return snippet.program(build, "nop", request.param, flags=["-static"])


def test_each_sized_symbol_is_found_from_its_last_byte(static_program):
    elf = ElfFile(str(static_program))
    functions = sized_functions(static_program)
    assert len(functions) > 500
    for _, start, size in functions[::5]:
        _, found_start, found_size = function_at(elf, start + size - 1)
        assert found_start + found_size == start + size


def test_a_symbol_is_found_by_name(static_program):
    start = next(start for name, start, _ in sized_functions(static_program) if name == "main")
    table = symbol_tables(ElfFile(str(static_program)))[0]
    assert table.named("main").address == start
    assert table.named("ain") is None


@pytest.mark.parametrize("flags", [["-static"], []], ids=["without a search table", "with one"])
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_unwind_entries_equal_readelfs(build, arch, flags):
    binary = snippet.program(build, "nop", arch, flags=[*flags, "-s"])
    listing = binutils("readelf", binary, "--debug-dump=frames")
    expected = sorted((int(a, 16), int(b, 16)) for a, b in re.findall(r"FDE .*pc=(\w+)\.\.(\w+)", listing))
    table = file_unwind_table(ElfFile(str(binary)))
    assert list(table) == expected
    assert bounds_in(table, expected[-1][1] - 1) == expected[-1]
    assert bounds_in(table, expected[-1][1]) is None


def test_an_earlier_symbol_without_a_size_names_nothing(build):
    source = build.source('__asm__(".text; .globl label; label: nop; nop; ret");', "label.c")
    elf = ElfFile(str(build.library(source, flags=["-nostdlib"])))
    label = symbol_tables(elf)[0].named("label").address
    assert function_at(elf, label + 1) is None
    assert function_at(elf, label + 1, starting_at=label) == ("label", label, 0)


def test_a_stripped_go_program_keeps_its_functions(tmp_path):
    (tmp_path / "main.go").write_text("package main\n\nfunc main() { println(1) }\n")
    environment = {"GOARCH": "amd64", "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    process.run(tools.require("go"), "build", "-o", "whole", "main.go", cwd=tmp_path, env=environment).check()
    start, size = next((a, b) for name, a, b in sized_functions(tmp_path / "whole") if name == "main.main")
    binutils("strip", tmp_path / "whole")
    name, found_start, found_size = go_function_at(ElfFile(str(tmp_path / "whole")), start + size - 1)
    assert (name, found_start) == ("main.main", start)
    assert size <= found_size < size + 64


@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gdwarf-5"], ["-gz"]])
def test_source_lines_equal_addr2lines(build, flags):
    library = build.library("frob.c", flags=flags)
    elf = ElfFile(str(library))
    for name, start, size in sized_functions(library):
        if name.startswith("frob"):
            expected = process.run(ARCHITECTURES["x86_64"].tool("addr2line"), "-e", library, hex(start + size - 1))
            found = debug_info(elf, start + size - 1)
            assert f"{found.file}:{found.line}" == expected.stdout.split()[0]


def test_a_linked_debug_file_counts_only_if_it_is_of_the_same_build(build, tmp_path):
    library = build.library("frob.c").copy_to(tmp_path)
    objcopy, debug = ARCHITECTURES["x86_64"].tool("objcopy"), tmp_path / "frob.debug"
    process.run(objcopy, "--only-keep-debug", library, debug).check()
    process.run(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", library).check()
    assert debug_file(ElfFile(str(library))).path == str(debug)
    shutil.copy(build.library("frob.c", flags=["-O0"]), debug)
    assert debug_file(ElfFile(str(library))) is None


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_an_intrinsic_is_placed_at_the_line_that_uses_it(build, dwarf):
    text = "#include <immintrin.h>\n__m256i add(__m256i a, __m256i b)\n{\n    return _mm256_add_epi32(a, b);\n}\n"
    library = build.library(build.source(text, "add.c"), flags=["-mavx2", dwarf])
    address = int(re.search(r"(\w+):.*vpaddd", binutils("objdump", library, "-d"))[1], 16)
    found = debug_info(ElfFile(str(library)), address)
    assert (found.file.rpartition("/")[2], found.line) == ("add.c", 4)
