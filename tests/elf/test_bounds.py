"""Function bounds, against binutils."""

import re

import pytest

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
