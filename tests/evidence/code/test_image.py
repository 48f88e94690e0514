"""The bytes that are decoded are those that crashed, or there are none."""

import os
import re
import shutil

import pytest

from tests.support import crash, process, snippet
from tests.support.architectures import ARCHITECTURES

# No x86 CPU but the Xeon Phi runs vexp2ps. The other build differs in this one instruction.
LIBRARY = '__attribute__((constructor)) void init(void) { __asm__("%s"); } int frob_count(void) { return 0; }'
FAULTS, OTHER = "vexp2ps %zmm0, %zmm1", "vaddps %zmm0, %zmm0, %zmm1"


def library(build, code=FAULTS, flags=()):
    return build.library(build.source(LIBRARY % code, "frob.c"), flags=flags)


def crashed(build, folder, flags=(), **options):
    program = build.program("app.c", libraries=[library(build, flags=flags)]).copy_to(folder)
    return crash.natively(program, folder / "cores", **options), folder / "libfrob.so"


def build_id(path):
    return re.search(r"Build ID: (\w+)", process.run(ARCHITECTURES["x86_64"].tool("readelf"), "-n", path).stdout)[1]


@pytest.mark.native_x86
class TestKernelCore:
    @pytest.mark.parametrize("flags", [[], ["-fuse-ld=gold"], ["-Wl,-z,noseparate-code"]])
    def test_the_same_build_is_decoded(self, build, tmp_path, flags):
        core, path = crashed(build, tmp_path, flags)
        report = snippet.explained(core)
        assert report["instruction"]["text"] == "vexp2ps %zmm0,%zmm1"
        assert report["instruction"]["source"] in ("verified-file", "memory")
        assert report["location"]["build_id"] == build_id(path)

    @pytest.mark.parametrize("fate", ["missing", "another-build", "unreadable"])
    def test_a_lost_library_gives_no_instruction_but_what_the_core_shows(self, build, tmp_path, fate):
        core, path = crashed(build, tmp_path)
        before, wanted = snippet.explained(core), build_id(path)
        path.unlink()
        if fate == "another-build":
            shutil.copy(library(build, OTHER), path)
        elif fate == "unreadable":
            os.mkfifo(path)
        report = snippet.explained(core)
        assert (report["verdict"], report["instruction"], report["vector_usage"]) == ("undetermined", None, None)
        assert report["needed_file"] == {"path": str(path), "build_id": wanted, "problem": fate}
        assert (report["cpu"], report["location"]["offset"]) == (before["cpu"], before["location"]["offset"])
        assert report["location"]["function"] is None
        assert "gdbext explain CORE FILE" in report["advice"][0]

    @pytest.mark.parametrize("whole_tree", [True, False])
    def test_a_sysroot_supplies_it(self, build, tmp_path, whole_tree):
        core, path = crashed(build, tmp_path / "app")
        folder = tmp_path / "root" / (str(path.parent).lstrip("/") if whole_tree else "")
        folder.mkdir(parents=True)
        shutil.move(path, folder)
        shutil.copy(library(build, OTHER), path)
        assert snippet.explained(core, "--sysroot", tmp_path / "root")["missing"] == ["avx512er"]

    def test_exe_supplies_a_program_that_has_moved(self, build, tmp_path):
        program = snippet.program(build, FAULTS).copy_to(tmp_path)
        core = crash.natively(program, tmp_path / "cores")
        moved = program.path.rename(tmp_path / "moved")
        assert "--exe" in snippet.explained(core)["advice"][0]
        assert snippet.explained(core, "--exe", moved)["missing"] == ["avx512er"]

    def test_a_file_without_a_build_id_is_labelled_unverified(self, build, tmp_path):
        core, _ = crashed(build, tmp_path, ["-Wl,--build-id=none"])
        report = snippet.explained(core)
        assert report["instruction"]["source"] == "unverified-file"
        assert report["warnings"][0].startswith("Unverified")

    def test_without_a_build_id_other_headers_still_give_it_away(self, build, tmp_path):
        core, path = crashed(build, tmp_path, ["-Wl,--build-id=none"])
        shutil.copy(library(build, f"{OTHER}; .skip 64, 0x90", ["-Wl,--build-id=none"]), path)
        assert snippet.explained(core)["instruction"] is None

    def test_a_core_without_first_pages_verifies_nothing(self, build, tmp_path):
        core, _ = crashed(build, tmp_path, coredump_filter=0x3)
        report = snippet.explained(core)
        assert report["instruction"]["source"] == "unverified-file"
        assert report["cpu"]["source"] == "glibc"

    def test_a_core_that_holds_the_code_needs_no_file(self, build, tmp_path):
        core, path = crashed(build, tmp_path, coredump_filter=0x37)
        path.unlink()
        report = snippet.explained(core)
        assert (report["missing"], report["instruction"]["source"]) == (["avx512er"], "memory")
        assert report["vector_usage"]["bounds"] == "unwind-table"


def test_another_builds_symbols_are_not_put_on_the_code_in_qemus_core(build, tmp_path):
    program = build.program("app.c", libraries=[library(build)]).copy_to(tmp_path)
    core = crash.under_qemu(program, tmp_path / "cores", cpu="Haswell")
    assert snippet.explained(core)["location"]["function"] == "init"
    shutil.copy(library(build, OTHER), tmp_path / "libfrob.so")
    report = snippet.explained(core)
    assert (report["instruction"]["text"], report["location"]["function"]) == ("vexp2ps %zmm0,%zmm1", None)


@pytest.mark.native_x86
def test_a_library_that_the_process_also_mapped_as_data_is_read_at_the_right_place(build, tmp_path):
    padded = build.library(build.source(f'void f(void) {{ __asm__(".skip 9000, 0x90; {FAULTS}"); }}', "padded.c"))
    core = crash.natively(build.program("maps_library_twice.c"), tmp_path, args=[padded])
    report = snippet.explained(core)
    assert (report["instruction"]["text"], report["location"]["function"]) == ("vexp2ps %zmm0,%zmm1", "f")


def test_a_library_that_is_linked_at_an_address_of_its_own_is_found_in_qemus_core(build, tmp_path):
    program = build.program("app.c", libraries=[library(build, flags=["-Wl,-Ttext-segment=0x30000000"])])
    assert snippet.explained(crash.under_qemu(program, tmp_path, cpu="Haswell"))["location"]["function"] == "init"
