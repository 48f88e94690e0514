"""A customer's core of a stripped library, read where none of its paths exist."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from gdbext import api
from gdbext.elf import trees
from tests.support import cli, crash, gdb, process, snippet, tools
from tests.support.in_gdb import wait_for

pytestmark = pytest.mark.native_x86

# No x86 CPU but the Xeon Phi runs vexp2ps.
LIBRARY = """#include <stdlib.h>
static inline void step(void) {
    __asm__("%s");
}
__attribute__((noinline)) static int compare(const void *a, const void *b) { step(); return a < b; }
int mix(int *numbers) { qsort(numbers, 2, sizeof(int), compare); return numbers[0]; }
"""
PROGRAM = "int mix(int *); int main(void) { int numbers[2] = {2, 1}; return mix(numbers) + 1; }"
FAULTS, OTHER = "vexp2ps %zmm0, %zmm1", "vaddps %zmm0, %zmm0, %zmm1"
NAME, SONAME = "libmix.so.1.2.3", "libmix.so.1"
DWARF_4 = "-gdwarf-4"  # gdb 8.2 cannot read DWARF 5
IN_FULL = ("vexp2ps %zmm0,%zmm1", "compare", 3)


class Release(NamedTuple):
    core: Path
    program: Path
    library: Path
    debug: Path
    build_id: str | None


def tool(name, *arguments, **options):
    return process.run(tools.require(name), *arguments, **options).check().stdout


def build_id_of(path):
    found = re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))
    return found and found[1]


def release_of(build, folder, code=FAULTS, flags=(), make_core=crash.natively):
    """Built, stripped and installed; crashed; then moved to `folder`/kept, each file away from the others."""
    whole = build.library(build.source(LIBRARY % code, "mix.c"), name=SONAME, flags=[DWARF_4, *flags])
    installed, debug = folder / "installed", folder / "kept" / "debug" / f"{NAME}.debug"
    program = build.program(build.source(PROGRAM, "mixer.c"), libraries=[whole], flags=[DWARF_4]).copy_to(installed)
    debug.parent.mkdir(parents=True)
    tool("objcopy", "--only-keep-debug", whole, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, installed / NAME)
    (installed / SONAME).unlink()
    (installed / SONAME).symlink_to(NAME)
    core = make_core and make_core(program, folder / "cores").path
    kept = installed.rename(folder / "kept" / "files")
    return Release(core, kept / "mixer", kept / NAME, debug, build_id_of(whole))


@pytest.fixture(scope="module")
def release(build, tmp_path_factory):
    return release_of(build, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def other(build, tmp_path_factory):
    return release_of(build, tmp_path_factory.mktemp("other"), OTHER, make_core=None)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def server(release, tmp_path_factory):
    """The environment that names a debuginfod server of the release."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scratch = tmp_path_factory.mktemp("server")
    folders = [release.library.parent, release.debug.parent]
    line = [tools.require("debuginfod"), "-F", "-p", str(port), "-d", scratch / "index", *folders]
    env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1"}

    def serves(*wanted):
        fresh = {**env, "DEBUGINFOD_CACHE_PATH": tmp_path_factory.mktemp("cache")}  # the client remembers a miss
        return process.run("debuginfod-find", *wanted, env=fresh).status == 0

    files = [("executable", release.library), ("debuginfo", release.library), ("executable", release.program)]
    with subprocess.Popen(line, env=process.environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            wait_for(lambda: all(serves(*wanted) for wanted in files))
            yield env
        finally:
            run.kill()


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, path))


def found(report):
    location = report["location"]
    return (report["instruction"] or {}).get("text"), location["function"], location["source_line"]


def explained(core, **options):
    return api.to_dict(api.explain(core, **options))


def test_a_renamed_copy_and_its_debug_file_among_the_inputs(release, tmp_path):
    files = place(release.debug, tmp_path / "a"), place(release.library, tmp_path / "b")
    report = snippet.explained(release.core, *files)
    assert (found(report), report["instruction"]["source"], report["warnings"]) == (IN_FULL, "verified-file", [])


def test_the_sonames_link_gives_the_instruction_and_a_note_on_symbols(release):
    report = snippet.explained(release.core, release.library.with_name(SONAME))
    assert found(report) == (IN_FULL[0], None, None)
    [note] = report["warnings"]
    advised = re.search("`(--symbols.*?)`", note)[1].replace("DEBUG_FILE", str(release.debug))
    assert found(snippet.explained(release.core, release.library, *advised.split())) == IN_FULL


@pytest.mark.parametrize("option", ["--sysroot", "--symbols"])
def test_release_trees_under_another_prefix_where_another_build_has_the_name(release, other, tmp_path, option):
    place(other.library, tmp_path / "one" / NAME)
    place(other.debug, tmp_path / "one" / "opt" / "lib" / release.debug.name)
    place(release.library, tmp_path / "one" / "opt" / "lib" / "libmix.so")
    place(release.debug, tmp_path / "two" / "symbols" / "x")
    os.mkfifo(tmp_path / "two" / "fifo")
    (tmp_path / "two" / "loop").symlink_to(tmp_path)
    assert found(snippet.explained(release.core, option, tmp_path / "one", option, tmp_path / "two")) == IN_FULL


@pytest.mark.parametrize("within", ["", "usr/lib/debug"])
def test_a_build_id_tree_needs_no_search(release, tmp_path, monkeypatch, within):
    link = tmp_path / within / ".build-id" / release.build_id[:2] / release.build_id[2:]
    link.parent.mkdir(parents=True)
    link.symlink_to(release.library)
    link.with_suffix(".debug").symlink_to(release.debug)
    monkeypatch.setattr(trees, "MAX_ENTRIES", 0)
    assert found(explained(release.core, sysroot=tmp_path)) == IN_FULL


def test_a_file_of_another_build_is_never_used_and_the_report_says_so(release, other, tmp_path):
    for suffix, file in [("", other.library), (".debug", other.debug)]:
        place(file, tmp_path / ".build-id" / release.build_id[:2] / (release.build_id[2:] + suffix))
    place(other.library, tmp_path / "cache" / release.build_id / "executable")
    report = explained(release.core, symbols=[other.library, tmp_path])
    assert found(report) == (None, None, None)
    [note] = report["warnings"]
    assert re.fullmatch(
        f"{other.library} was not used: it is another build.*{other.build_id}.*{release.build_id}.", note
    )
    report = explained(release.core, symbols=[release.library, other.debug, tmp_path])
    assert found(report) == (IN_FULL[0], None, None)
    assert report["warnings"][0].startswith(f"{other.debug} was not used: it is another build")


def test_an_unrelated_or_cut_file_gets_a_line(release, build, tmp_path):
    unrelated, cut = build.library("frob.c"), tmp_path / "cut"
    cut.write_bytes(release.library.read_bytes()[:0x1010])
    report = explained(release.core, symbols=[unrelated, cut])
    assert found(report) == (None, None, None)
    assert report["warnings"] == [
        f"{unrelated} was not used: the core names no file with its build-id, {build_id_of(unrelated)}.",
        f"{cut} was not used: it is cut short.",
    ]


@pytest.mark.parametrize("stripper", ["objcopy", "eu-strip"])
def test_a_debug_file_gives_the_line_but_is_never_taken_for_the_code(release, build, tmp_path, stripper):
    debug = place(release.debug, tmp_path / NAME)
    if stripper == "eu-strip":
        whole = build.library(build.source(LIBRARY % FAULTS, "mix.c"), name=SONAME, flags=[DWARF_4])
        tool("eu-strip", "-f", debug, "-o", tmp_path / "stripped", whole)
    report = explained(release.core, symbols=debug)
    assert (found(report), report["needed_file"]["problem"]) == ((None, *IN_FULL[1:]), "missing")
    assert report["warnings"] == [f"{debug} was not used for the code: it is only a debug file."]


def test_what_dwz_moved_out_of_a_debug_file_is_found_too(release, other, tmp_path):
    debug, second = place(release.debug, tmp_path / "a"), place(other.debug, tmp_path / "b")
    tool("dwz", "-m", tmp_path / "common", "-M", "/usr/lib/debug/.dwz/mix.debug", debug, second)
    report = explained(release.core, symbols=[release.library, tmp_path], backtrace=True)
    assert [frame["function"] for frame in report["location"]["inlined"]] == ["step", "compare"]
    assert "mix" in [frame["function"] for frame in report["backtrace"]]


def test_without_a_build_id_a_debug_link_is_checked_by_its_checksum(build, tmp_path):
    flags = ["-Wl,--build-id=none"]
    release = release_of(build, tmp_path / "right", flags=flags)
    other = release_of(build, tmp_path / "other", OTHER, flags, make_core=None)
    report = explained(release.core, symbols=[release.library.parent, release.debug])
    assert (found(report), report["instruction"]["source"]) == (IN_FULL, "unverified-file")
    report = explained(release.core, symbols=[release.library, other.debug])
    assert found(report) == (IN_FULL[0], None, None)
    assert f"{other.debug} was not used" in report["warnings"][1]


def test_qemus_core_names_the_soname_and_the_real_file_serves(build, tmp_path):
    release = release_of(build, tmp_path, make_core=lambda *where: crash.under_qemu(*where, cpu="Haswell"))
    report = explained(release.core, exe=release.program, symbols=[release.library, release.debug], backtrace=True)
    assert found(report) == IN_FULL
    assert "main" in [frame["function"] for frame in report["backtrace"]]


def test_a_program_that_patchelf_rearranged_is_read_from_the_original(build, tmp_path):
    original = snippet.program(build, FAULTS, flags=["-no-pie"])
    patched = original.copy_to(tmp_path / "installed")
    tool("patchelf", "--set-rpath", "/long" * 2000, patched)
    core = crash.natively(patched, tmp_path / "cores")
    patched.path.unlink()
    for options in ({"exe": original}, {"symbols": original.path.parent}):
        assert found(explained(core, **options))[:2] == (IN_FULL[0], "hidden")


@pytest.mark.wide
def test_a_go_program_without_dwarf_has_the_line_of_gos_own_traceback(tmp_path):
    (tmp_path / "go.mod").write_text("module sums\n")
    (tmp_path / "sums.go").write_text("package sums\n\nfunc add()\n")
    (tmp_path / "sums_amd64.s").write_text("TEXT ·add(SB),4,$0\n\tNOP\n\tXORL AX, AX\n\tVEXP2PS Z0, Z1\n\tRET\n")
    test = 'package sums\nimport "testing"\nfunc TestAdd(t *testing.T) { add() }\n'
    (tmp_path / "sums_test.go").write_text(test)
    result = cli.gdbext("run", "--json", "-o", "report", "--", tools.require("go"), "test", "-vet=off", cwd=tmp_path)
    report = json.loads((tmp_path / "report").read_text())
    for location in (report["location"], report["caller"]):
        assert (location["source_file"], location["source_line"]) == (str(tmp_path / "sums_amd64.s"), 4)
    assert f"{tmp_path}/sums_amd64.s:4 " in result.output


class TestFolders:
    def test_none_is_searched_while_nothing_is_missing(self, faulty_core, tmp_path, monkeypatch):
        monkeypatch.setattr(trees, "_index_of", lambda folder: pytest.fail(f"{folder} was searched"))
        assert found(explained(faulty_core, symbols=tmp_path))[1] == "exponentiate"

    def test_a_search_ends_at_its_limit_and_says_so(self, release, tmp_path, monkeypatch):
        place(release.library, tmp_path / "a" / "b" / "c")
        monkeypatch.setattr(trees, "MAX_ENTRIES", 2)
        report = explained(release.core, symbols=tmp_path)
        assert report["instruction"] is None
        assert report["warnings"][0].startswith(f"{tmp_path} is too large")

    def test_one_search_serves_all_the_workers(self, release, faulty_core, tmp_path):
        tree, log = release.library.parents[1], tmp_path / "log"
        script = f"""
import sys
from gdbext.cli.main import main
from gdbext.elf import trees
log, search = open({str(log)!r}, "a", buffering=1), trees._index_of
trees._index_of = lambda folder: print("searched", file=log) or search(folder)
sys.exit(main())
"""
        arguments = ["explain", "--json", "-j3", "--symbols", tree, faulty_core, *[release.core] * 12]
        reports = process.run(sys.executable, "-c", script, *arguments).check().json_lines
        assert (list(map(found, reports[1:])), log.read_text()) == ([IN_FULL] * 12, "searched\n")


class TestDebuginfod:
    def test_it_fetches_what_is_missing_and_its_cache_serves_afterwards(self, release, server):
        assert found(snippet.explained(release.core, env=server)) == (None, None, None)
        assert found(snippet.explained(release.core, "--debuginfod", env=server)) == IN_FULL
        assert found(snippet.explained(release.core)) == IN_FULL

    @pytest.mark.parametrize("setting", ["nothing", "XDG_CACHE_HOME", "the older folder"])
    def test_the_clients_usual_caches_are_read(self, release, server, home, monkeypatch, setting):
        monkeypatch.delenv("DEBUGINFOD_CACHE_PATH")
        monkeypatch.setenv("XDG_CACHE_HOME", str(home))
        if setting == "nothing":
            monkeypatch.delenv("XDG_CACHE_HOME")
        elif setting == "the older folder":
            (home / ".debuginfod_client_cache").mkdir()
        for artifact in ("executable", "debuginfo"):
            tool("debuginfod-find", artifact, release.build_id, env=server)
        assert found(explained(release.core)) == IN_FULL

    def test_no_server_is_asked_without_the_option_and_a_refusal_is_reported(self, release):
        asked = []

        class Empty(BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(self.path)
                self.send_error(404)

        with HTTPServer(("127.0.0.1", 0), Empty) as empty:
            threading.Thread(target=empty.serve_forever, args=[0.01]).start()
            env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{empty.server_port}", "no_proxy": "127.0.0.1"}
            try:
                snippet.explained(release.core, "--backtrace", release.library, env=env)
                unasked, report = list(asked), snippet.explained(release.core, "--debuginfod", env=env)
            finally:
                empty.shutdown()
        assert (unasked, f"/buildid/{release.build_id}/executable" in asked) == ([], True)
        assert report["warnings"][0].startswith(f"debuginfod-find did not get {NAME}: ")
        assert "--debuginfod" not in json.dumps(report["advice"])


@pytest.mark.parametrize(
    ("options", "env", "complaint"),
    [
        (["--symbols", "nowhere"], {}, "cannot read nowhere"),
        (["--symbols", __file__], {}, "is not an ELF file"),
        (["--sysroot", "/", "--sysroot", __file__], {}, "is not a folder"),
        (["--debuginfod"], {}, "DEBUGINFOD_URLS"),
        (["--debuginfod"], {"PATH": "/nowhere"}, "needs debuginfod-find"),
    ],
)
def test_a_bad_option_gets_one_line(release, options, env, complaint):
    tools.require("debuginfod-find")
    result = cli.gdbext("explain", *options, release.core, env=env)
    assert (result.status, result.stderr.count("\n"), complaint in result.stderr) == (2, 1, True)


class TestAdvice:
    """Each command, as it is printed, with real paths for its capitals."""

    def follow(self, core, file, server):
        """The commands that the report advises, and the full reports that they lead to."""
        report = snippet.explained(core)
        paths = {"CORE": core, "FILE": file, "FOLDER": file.parent}
        reports = []
        for advised in re.findall("`(.*?)`", " ".join(report["advice"])):
            words = [paths.get(word, word) for word in shlex.split(advised)]
            if words[0] == "readelf":
                assert report["needed_file"]["build_id"] in tool(*words)
            elif words[0] == "gdbext":
                env = {**server, "DEBUGINFOD_CACHE_PATH": core.with_name("cache")} if "--debuginfod" in words else {}
                reports.append(cli.gdbext(*words[1:], "--json", env=env).json)
            elif words[0] == "gdb":
                reports.append(process.run(*gdb.command_line("explain-sigill --json"), *words[1:]).json)
            elif words[0] == "set":
                reports.append(gdb.batch(" ".join(map(str, words)), "explain-sigill --json", core=core).json)
            else:
                assert process.run("sh", "-c", f"{advised}; cat /proc/self/coredump_filter").stdout == "00000037\n"
        return [report["missing"] for report in reports]

    def test_for_a_library(self, release, server):
        assert self.follow(release.core, release.library, server) == [["avx512er"]] * 4

    def test_for_a_program(self, build, tmp_path):
        program = snippet.program(build, FAULTS, flags=["-Wl,--build-id=none"]).copy_to(tmp_path / "installed")
        core = crash.natively(program, tmp_path / "cores").path
        kept = program.path.parent.rename(tmp_path / "kept") / program.path.name
        assert self.follow(core, kept, {}) == [["avx512er"]] * 3


class TestBacktrace:
    def test_gdb_gets_the_files_that_were_found(self, release, any_gdb, tmp_path, monkeypatch):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "gdb").write_text(f'#!/bin/sh\nexec {any_gdb} "$@"\n')
        (tmp_path / "bin" / "gdb").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        for number, file in enumerate([release.program, release.library, release.debug]):
            place(file, tmp_path / f"odd \"name'\n{number}")
        report = explained(release.core, sysroot=tmp_path, backtrace=True)
        names = [frame["function"] for frame in report["backtrace"]]
        assert [name for name in names if name in ("compare", "mix", "main")] == ["compare", "mix", "main"]
        assert (names[-1], report["warnings"]) == ("_start", [])

    def test_a_position_independent_program_in_qemus_core_of_another_architecture(self, build, tmp_path):
        library = build.library(build.source(LIBRARY % ".inst 0", "mix.c"), "aarch64")
        program = build.program(build.source(PROGRAM, "mixer.c"), "aarch64", libraries=[library], flags=["-pie"])
        report = explained(crash.under_qemu(program, tmp_path, cpu="cortex-a53"), backtrace=True)
        assert {"compare", "mix", "main", "_start"} <= {frame["function"] for frame in report["backtrace"]}

    def test_the_stack_ends_in_a_c_library_that_is_not_at_hand(self, build, tmp_path):
        libc = place(tool("gcc", "-print-file-name=libc.so.6").strip(), tmp_path / "lib" / "libc.so.6")
        env = {"LD_LIBRARY_PATH": libc.parent}
        release = release_of(build, tmp_path, make_core=lambda *where: crash.natively(*where, env=env))
        wanted = build_id_of(libc)
        libc.unlink()
        report = explained(release.core, sysroot=tmp_path / "kept", backtrace=True)
        assert [Path(frame["file"]).name for frame in report["backtrace"]] == [NAME, "libc.so.6"]
        assert report["warnings"] == [
            f"The stack cannot be followed past {libc} (build-id {wanted}), which is missing."
        ]
