"""The user's own line in a report, and whether the first step is to rebuild."""

import json
import shutil

import pytest

from gdbext import api
from gdbext.elf.file import ElfFile
from gdbext.elf.symbols import symbol_tables
from gdbext.evidence.code.source import Authorship, authorship_of
from tests.support import crash, gdb, process, tools
from tests.support.architectures import ARCHITECTURES
from tests.support.cli import gdbext
from tests.support.in_gdb import line_of
from tests.support.paths import PROGRAMS

X86 = ARCHITECTURES["x86_64"]
TEMPLATES = PROGRAMS / "templates.cc"
# No CPU that runs these tests has AVX-512ER.
KERNEL = 'void kernel(void) { __asm__("vexp2ps %zmm0, %zmm1"); }\n'
HEADER = """template <class T> INLINING void sweep(T *p) {
  __asm__ volatile("vexp2ps %zmm0, %zmm1");
}
"""
# The call is the last instruction of its line, so its return address is on the next.
MAIN = """void kernel(void);
int main(void) {
  kernel();
  return 0;
}
"""


def place(location):
    return location and (location["source_file"].rpartition("/")[2], location["source_line"], location["function"])


def in_gdb(core):
    return gdb.batch("explain-sigill --json", core=core).json


def rows(text):
    return [" ".join(line.split()) for line in text.split("\n\n")[1].splitlines()]


def with_template(build, folder, inlining):
    header = folder / "sweep-1.0" / "include" / "sweep.h"
    header.parent.mkdir(parents=True)
    (header.parent.parent / "LICENSE.txt").touch()
    header.write_text(HEADER)
    source = build.source(
        "#include <sweep.h>\nint main(int argc, char **) {\n  sweep(&argc);\n  return 0;\n}", "main.cc"
    )
    return build.program(source, flags=[f"-I{header.parent}", f"-DINLINING={inlining}"], compiler=X86.tool("g++"))


def prebuilt(folder, name, *flags):
    """Its DWARF names a folder of its builder's."""
    (folder / "kernel.c").write_text(KERNEL)
    command = [X86.tool("gcc"), "-g", "-fPIC", f"-fdebug-prefix-map={folder}=/builder/work", *flags]
    process.run(*command, "kernel.c", "-o", name, cwd=folder).check()
    return folder / name


@pytest.mark.parametrize(
    ("flags", "culprit"),
    [
        (["-march=skylake-avx512"], "-march=skylake-avx512"),
        (["-march=skylake-avx512", "-flto"], "-march=skylake-avx512"),
        (["-march=znver3", "-mavx512f", "-gsplit-dwarf"], "-mavx512f"),
    ],
)
def test_a_fault_in_an_inlined_template_is_at_the_users_line(build, tmp_path, flags, culprit):
    program = build.program(TEMPLATES, flags=["-O3", *flags], compiler=X86.tool("g++"))
    core = crash.under_qemu(program, tmp_path, cpu="Broadwell")
    line = line_of(TEMPLATES, "// fill")
    direct = gdbext("explain", "--json", core).json
    for report in (direct, in_gdb(core)):
        assert place(report["caller"])[:2] == ("templates.cc", line)
        assert "fill_all" in report["caller"]["function"]
        assert (report["caller"]["source_text"], report["location"]["source_line"]) == (None, line)
        assert "/c++/" in report["location"]["inlined"][0]["source_file"]
        assert report["advice"][0].startswith("Rebuild") and f"in place of `{culprit}`" in report["advice"][0]
    first, *others = rows(gdbext("explain", core).stdout)
    assert first.startswith(f"your code templates.cc:{line} in app::fill_all(int)")
    assert first.endswith(", with std::fill inlined")
    assert not any("templates.cc" in row for row in others)
    (tmp_path / "saved").write_text(json.dumps(direct))
    saved = api.explain(tmp_path / "saved")
    assert saved == api.explain(core) and saved.caller == saved.user_code is not None


@pytest.mark.native_x86
def test_run_looks_through_a_librarys_header(build, tmp_path):
    program = with_template(build, tmp_path, "inline")
    gdbext("run", "--json", "-o", tmp_path / "report", "--", program)
    report = json.loads((tmp_path / "report").read_text())
    assert place(report["caller"]) == ("main.cc", 3, "main")
    assert place(report["location"])[0] == "sweep.h"
    assert report["advice"][0].startswith("Rebuild")


@pytest.mark.parametrize(("flags", "start"), [([], "with a test for LSE"), (["-mcpu=neoverse-n1"], "with `-march=")])
def test_gcc_without_a_target_builds_for_the_baseline(build, tmp_path, flags, start):
    source = build.source('int main(void) { __asm__(".arch_extension lse; ldadd w1, w2, [sp]"); }')
    core = crash.under_qemu(build.program(source, "aarch64", flags=flags), tmp_path, cpu="cortex-a53")
    assert api.explain(core).advice[0].startswith(f"Rebuild program {start}")


def test_the_next_cpu_need_not_have_what_runs_as_a_nop(build, tmp_path):
    source = build.source('int main(void) { __asm__("endbr64; vzeroupper"); }')
    report = api.explain(crash.under_qemu(build.program(source), tmp_path, cpu="Nehalem"))
    assert "ibt" in report.vector_usage.extensions
    assert "AVX" in report.advice[-1] and "IBT" not in str(report.advice)


def test_a_template_that_was_not_inlined_is_built_by_the_user(build, tmp_path):
    core = crash.under_qemu(with_template(build, tmp_path, "__attribute__((noipa))"), tmp_path, cpu="Broadwell")
    report = api.explain(core)
    assert report.caller is None
    assert report.advice[0].startswith("Rebuild") and "if you have" not in report.advice[0]
    assert place(in_gdb(core)["caller"]) == ("main.cc", 3, "main")


@pytest.mark.parametrize(("name", "flags"), [("libk.so", ["-shared"]), ("k.o", ["-c"]), ("k.o", ["-c", "-g0"])])
def test_a_prebuilt_library_is_not_the_users(build, tmp_path, name, flags):
    program = build.program(build.source(MAIN, "main.c"), flags=["-O0", prebuilt(tmp_path, name, *flags)])
    core = crash.under_qemu(program, tmp_path, cpu="Broadwell")
    report = api.explain(core)
    assert report.caller is None
    assert not report.advice[0].startswith("Rebuild main ")
    assert report.advice[0].startswith("Rebuild the static library or object file") == name.endswith(".o")
    assert place(in_gdb(core)["caller"]) == ("main.c", 3, "main")
    assert rows(gdb.batch("explain-sigill", core=core).stdout.partition("SIGILL: ")[2])[0] == (
        "your code main.c:3 in main, up the stack"
    )


@pytest.mark.native_x86
def test_below_a_handler_the_stack_starts_at_the_fault(build, tmp_path):
    handler = "#include <signal.h>\n#include <stdlib.h>\nstatic void quit(int number) { abort(); }\n"
    source = build.source(handler + MAIN.replace("{", "{ signal(SIGILL, quit);"), "main.c")
    program = build.program(source, flags=["-O0", prebuilt(tmp_path, "libk.so", "-shared")])
    report = gdb.batch("handle SIGILL nostop", "run", "explain-sigill --json", program=program).json
    assert (report["signal"]["name"], place(report["caller"])) == ("SIGABRT", ("main.c", 6, "main"))


@pytest.mark.parametrize(
    ("name", "tree", "expected"),
    [
        ("app", "/builder/work/app", ("kernel.c", 1, "kernel")),
        ("app", "/home/ann", None),
        ("python3.12", "/builder/work/app", None),
    ],
)
def test_without_any_source_the_tree_of_main_is_the_users(build, tmp_path, name, tree, expected):
    source = build.source(MAIN, "main.c")
    flags = [f"-fdebug-prefix-map={source.parent}={tree}", prebuilt(tmp_path, "libk.so", "-shared")]
    core = crash.under_qemu(build.program(source, flags=flags, name=name), tmp_path, cpu="Broadwell")
    assert place(gdbext("explain", "--json", core).json["caller"]) == expected


def built_by_user(path, function):
    elf = ElfFile(str(path))
    return authorship_of(elf, symbol_tables(elf)[0].named(function).address)


def test_cargos_dependencies_are_built_by_the_user(tmp_path):
    crate = tmp_path / ".cargo" / "registry" / "sum.rs"
    crate.parent.mkdir(parents=True)
    crate.write_text("#[no_mangle] pub fn total(a: usize) -> usize { a * 3 }")
    (tmp_path / "main.rs").write_text("fn main() { std::process::exit(sum::total(std::env::args().count()) as i32) }")
    process.run(tools.require("rustc"), "-g", "--crate-type=rlib", crate, cwd=tmp_path).check()
    process.run("rustc", "-g", "--edition=2018", "--extern=sum=libsum.rlib", "main.rs", cwd=tmp_path).check()
    assert built_by_user(tmp_path / "main", "total") is Authorship.OWN
    (tmp_path / "main.rs").unlink()
    assert built_by_user(shutil.copy(tmp_path / "main", tmp_path / "copy"), "total") is Authorship.PERHAPS


def test_gos_own_library_is_built_by_the_user(tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() {}\n")
    process.run(tools.require("go"), "build", "main.go", cwd=tmp_path, env={"CGO_ENABLED": "0"}).check()
    assert built_by_user(tmp_path / "main", "runtime.mallocgc") is Authorship.OWN
