"""vector-usage, and the ways to name a place for it and for explain-sigill."""

import re
from pathlib import Path

import pytest

from tests.support import crash, gdb, process, remote
from tests.support.architectures import ARCHITECTURES
from tests.support.in_gdb import error_lines, line_of
from tests.support.paths import PROGRAMS

USAGE = "vector-usage --json"
PLAIN = {"ymm0": {"reads": 0, "writes": 1}, "ymm1": {"reads": 1, "writes": 0}, "ymm2": {"reads": 1, "writes": 0}}
PLAIN_LINE = line_of(PROGRAMS / "kernels.cc", "the line of plain")
# What `info functions` and completion print, bare and quoted, and the register that each function writes.
CPP_NAMES = {
    "image::blend(int)": "xmm4",
    "image::blend(float*, long)": "xmm6",
    "'image::blend(float*, long)'": "xmm6",
    "image::count": "xmm8",
    "image::count()": "xmm8",
    "'image::count()'": "xmm8",
    "_ZN5image5countEv": "xmm8",
    "image::scale<4>()": "xmm10",
    "image::Row::operator+=(int)": "xmm12",
}


@pytest.fixture(scope="module")
def kernels(build):
    return build.program("kernels.cc", flags=["-gdwarf-4"])


def symbol(binary, name):
    """Address and size, by binutils."""
    listing = process.run(ARCHITECTURES["x86_64"].tool("nm"), "-S", binary).check().stdout
    return [int(field, 16) for field in re.search(rf"^(\w+) (\w+) . {name}$", listing, re.MULTILINE).groups()]


def test_a_function_is_found_with_no_process(kernels, any_gdb):
    start, size = symbol(kernels, "plain")
    places = ["plain", hex(start), f"*{start + 4:#x}", "&plain", f"kernels.cc:{PLAIN_LINE}", "kernels.cc:plain"]
    result = gdb.batch(*(f"{USAGE} {place}" for place in places), program=kernels, gdb=any_gdb)
    assert error_lines(result) == []
    usage = result.json_lines[0]
    assert result.json_lines == [usage] * len(places)
    assert (usage["function"], usage["start"], usage["end"]) == ("plain", hex(start), hex(start + size))
    assert (usage["registers"], usage["widest_bits"], usage["extensions"]) == (PLAIN, 256, {"avx2": 1})


@pytest.mark.native_x86
def test_cpp_names_are_looked_up_and_never_called(kernels, any_gdb):
    commands = [f"{USAGE} {name}" for name in CPP_NAMES]
    result = gdb.batch("break main", "run", *commands, "print calls", program=kernels, gdb=any_gdb)
    assert error_lines(result) == []
    written = [next(name for name, use in u["registers"].items() if use["writes"]) for u in result.json_lines]
    assert written == list(CPP_NAMES.values())
    assert result.stdout.endswith("$1 = 0\n")


@pytest.mark.native_x86
def test_an_address_may_not_change_the_program(kernels, any_gdb):
    commands = [
        f"explain-sigill {place}" for place in ("calls++", "calls = 7", "*image::count()", "image::count() + 1")
    ]
    result = gdb.batch("break main", "run", *commands, "print calls", program=kernels, gdb=any_gdb)
    assert len(error_lines(result)) == len(commands)
    assert result.stdout.endswith("$1 = 0\n")


@pytest.mark.native_x86
def test_a_call_that_does_not_look_like_one_is_not_made(build, any_gdb):
    source = """int calls; struct Table { long operator[](int) { return ++calls; } long operator*(); } table;
    long Table::operator*() { return ++calls; } extern "C" int wipe() { return ++calls; }
    int main() { return table[0]; }"""
    program = build.program(build.source(source, "hidden.cc"), flags=["-gdwarf-4", "-O0"])
    state = ["echo <", "info registers", "output calls", "show may-write-memory", "show may-call", "echo >"]
    in_cpp = ["vector-usage table[0]", "explain-sigill **table", 'vector-usage &"text"']
    in_ada = ["set language ada", f"{USAGE} wipe", "explain-sigill wipe + 1", "set language auto"]
    result = gdb.batch("break main", "run", *state, *in_cpp, *in_ada, *state, program=program, gdb=any_gdb)
    before, after = re.findall(r"<rax.*?\n>", result.stdout, re.DOTALL)
    assert before == after
    assert result.json["function"] == "wipe"
    refusals = error_lines(result)
    assert len(refusals) == 4 and "could change the program" in refusals[0]


@pytest.mark.native_x86
def test_explain_sigill_takes_any_expression_for_an_address(kernels, any_gdb):
    places = ["plain", "*plain", "pointer", "$place", "$place + 4 - 4", "(char *) plain", "'kernels.cc'::plain"]
    commands = [f"explain-sigill --json --cpu sandybridge {place}" for place in places]
    setup = ["break main", "run", "set $place = (long) plain"]
    result = gdb.batch(*setup, *commands, "explain-sigill plain --cpu haswell --json", program=kernels, gdb=any_gdb)
    assert error_lines(result) == []
    *old, new = result.json_lines
    assert [(report["verdict"], report["missing"]) for report in old] == [("missing-extension", ["avx2"])] * len(places)
    assert new["verdict"] == "no-fault"


@pytest.mark.native_x86
def test_it_defaults_to_the_selected_frame_and_works_after_the_exit(kernels, any_gdb):
    commands = ["break main", "run", USAGE, "continue", f"{USAGE} plain"]
    stopped, exited = gdb.batch(*commands, program=kernels, gdb=any_gdb).json_lines
    assert stopped["function"] == "main"
    assert exited["registers"] == PLAIN


@pytest.mark.native_x86
def test_a_librarys_function_is_found_after_the_exit(build):
    program = build.program(build.source("int main(void) { return 0; }"), libraries=[build.library("plugin.c")])
    usage = gdb.batch("run", f"{USAGE} plugin_work", program=program).json
    assert (usage["function"], usage["extensions"]) == ("plugin_work", {"avx512er": 1})


def test_what_a_cpu_lacks_is_marked(kernels):
    usage = gdb.batch(f"{USAGE} --cpu sandybridge plain", program=kernels).json
    assert usage["missing"] == ["avx2"]
    assert [place["text"] for place in usage["would_fault"]] == ["vpaddd %ymm2,%ymm1,%ymm0"]


def test_a_stripped_library_gets_its_bounds_from_the_unwind_table(build, any_gdb, tmp_path):
    library = build.library("kernels.cc", flags=["-fvisibility=hidden"]).copy_to(tmp_path)
    start, size = symbol(library, "plain")
    process.run(ARCHITECTURES["x86_64"].tool("strip"), library).check()
    usage = gdb.batch(f"{USAGE} {start + 4:#x}", program=library, gdb=any_gdb).json
    assert (usage["function"], usage["bounds"]) == (None, "unwind-table")
    assert (usage["start"], usage["end"], usage["registers"]) == (hex(start), hex(start + size), PLAIN)


def test_a_function_is_found_by_name_without_debug_information(build, any_gdb):
    library = build.library("kernels.cc", flags=["-s"])
    plain, count = gdb.batch(f"{USAGE} plain", f"{USAGE} image::count()", program=library, gdb=any_gdb).json_lines
    assert plain["registers"] == PLAIN
    assert count["function"] == "image::count()"


def known_values(avx):
    spans = {"mm1": range(8), "xmm2": range(8, 24), **({"ymm3": range(32, 64)} if avx else {})}
    return {name: "0x" + bytes(span)[::-1].hex() for name, span in spans.items()}


@pytest.mark.native_x86
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize("source", ["live", "core"])
def test_values_are_those_that_the_program_loaded(build, arch, source, any_gdb, tmp_path):
    avx = "avx" in Path("/proc/cpuinfo").read_text().split()
    program = build.program("known_values.c", arch, flags=["-gdwarf-4", *(["-DAVX"] if avx else [])])
    if source == "live":
        result = gdb.batch("run", f"{USAGE} --values", program=program, gdb=any_gdb)
    else:
        result = gdb.batch(f"{USAGE} --values", core=crash.natively(program, tmp_path), gdb=any_gdb)
    assert result.json["values"] == known_values(avx)


def test_a_value_that_a_stub_does_not_give_is_unknown(build):
    program = build.program("known_values.c", flags=["-DAVX"])
    with remote.qemu_stub(program, cpu="Haswell") as connect:
        values = gdb.batch(connect, "continue", f"{USAGE} --values", program=program).json["values"]
    expected = known_values(avx=True)
    assert values["xmm2"] == expected["xmm2"]
    assert all(value in (None, expected[name]) for name, value in values.items()), values
