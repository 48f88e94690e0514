"""GPU core dumps, with cuda-gdb as the judge."""

import gzip
import re
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.cuda import nvdisasm
from gdbext.diagnose.explain import explain
from gdbext.errors import InputError
from gdbext.evidence.cuda.dump import crash_from_dump, is_gpu_dump
from gdbext.render.json import as_json
from tests.support import process
from tests.support.gpu_dump import BLOCK, MEMORY, SCALE, SOURCE, Dump, cubin, cuda_gdb, line_of, with_toolkit

pytestmark = pytest.mark.wide


@pytest.fixture(autouse=True)
def toolkit_on_path(monkeypatch):
    monkeypatch.setenv("PATH", with_toolkit()["PATH"])


def bad_store(sm=80, **options):
    address, found = cubin(sm).find(SCALE, r"STG\S* (?:desc\[\w+\])?\[R(\d+)")
    return Dump(cubin(sm), SCALE, address, pointer_in=int(found[2]), **options)


def packed(path):
    with path.open("rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=1) as out:
        shutil.copyfileobj(plain, out, 1 << 20)
    return path.with_name(f"{path.name}.gz")


def crash_of(dump, tmp_path):
    return crash_from_dump(str(dump.write(tmp_path / "dump")))


@pytest.mark.parametrize(
    ("sm", "options"),
    [
        (75, {"old_rows": True}),
        (80, {"devices": 2, "exception": 6}),
        (89, {"first_lane": 5, "exception": 5}),
        (90, {"exited": True}),
        (100, {"exception": 18}),
        (120, {"exception": 17}),
    ],
)
def test_exception_kernel_line_and_instruction_are_cuda_gdbs(sm, options, tmp_path):
    dump = bad_store(sm, **options)
    path = dump.write(tmp_path / "dump")
    said = cuda_gdb(path, f"x/i {dump.error_pc:#x}").output
    for crash in map(crash_from_dump, map(str, (path, packed(path)))):
        fault, location = crash.cuda.fault, crash.location
        assert f"CUDA Exception: {fault.exception}\n" in said
        assert f"triggered at PC {location.address:#x}  {fault.kernel}  ({SOURCE.name}:{location.source_line})" in said
        assert (location.source_file, location.source_line) == (str(SOURCE), line_of("STORE"))
        assert crash.instruction.text.replace(" ", "") == re.findall(r">:\t(.*)", said)[-1].replace(" ", "")
        assert crash.cuda.gpu == f"sm_{sm}" in fault.architectures
        if dump.exited:
            assert (fault.block, fault.thread, fault.address) == (None, None, None)
        else:
            assert f"block {BLOCK}, thread {fault.thread}".replace(" ", "") in said.replace(" ", "")
            assert (fault.block, fault.address) == (BLOCK, MEMORY + 0x100 * dump.first_lane + 4 * 4)


def test_the_first_thread_outside_the_dumped_memory_is_named(tmp_path):
    assert any("Thread (16, 0, 0)" in warning for warning in crash_of(bad_store(), tmp_path).warnings)


def test_no_address_is_given_once_its_register_may_have_been_overwritten(tmp_path):
    store = bad_store()
    load, found = store.cubin.find(SCALE, r"LDG\S* R(\d+), \[R\2\.64")
    crash = crash_of(Dump(store.cubin, SCALE, load, pc=store.error_pc, pointer_in=int(found[2])), tmp_path)
    assert (crash.location.source_line, crash.cuda.fault.address) == (line_of("LOAD"), None)


@pytest.mark.parametrize("sm", [75, 120])
@pytest.mark.parametrize(
    ("pattern", "function", "mark"), [("LDG", "fetch(double const*, int)", "FETCH"), (r"REDG?\.", "mixed", "ATOMIC")]
)
def test_called_and_inlined_code_gives_the_users_own_line(sm, pattern, function, mark, tmp_path):
    crash = crash_of(Dump(cubin(sm), "mixed", cubin(sm).find("mixed", pattern)[0]), tmp_path)
    assert (crash.cuda.fault.kernel, crash.location.function) == ("mixed", function)
    assert crash.location.source_line == line_of(mark)


def test_a_dump_with_no_exception_is_no_fault(tmp_path):
    assert explain(crash_of(bad_store(exception=0), tmp_path)).verdict.value == "no-fault"


def test_without_nvdisasm_the_place_the_bytes_and_the_opcode_remain(tmp_path, monkeypatch):
    full = crash_of(bad_store(), tmp_path)
    monkeypatch.setattr(nvdisasm, "_programs", list)
    bare = crash_of(bad_store(), tmp_path)
    assert (bare.instruction.text, bare.instruction.mnemonic) == (None, "stg")
    assert (bare.instruction.data, bare.location) == (full.instruction.data, full.location)
    assert bare.cuda.fault.architectures == full.cuda.fault.architectures
    assert any("gdbext[cuda]" in warning for warning in bare.warnings)


def test_an_illegal_instruction_does_not_hide_the_others():
    code = bytes.fromhex("4d79000000000000 0000800300ea0f00")
    assert nvdisasm.disassemble(code + b"\xff" * 16 + code, 0x7000, 80) == {0x7000: "EXIT", 0x7020: "EXIT"}


@pytest.mark.parametrize("zipped", [False, True])
def test_a_dump_of_2_gb_and_a_million_sections_takes_under_200_mb_and_leaves_no_file(zipped, tmp_path):
    path = bad_store(memory_bytes=2 << 30, filler_sections=1 << 20).write(tmp_path / "dump")
    (scratch := tmp_path / "scratch").mkdir()
    script = (
        "import sys; from gdbext.evidence.cuda.dump import crash_from_dump;"
        "print(crash_from_dump(sys.argv[1]).cuda.fault.address, open('/proc/self/status').read())"
    )
    out = process.run(sys.executable, "-c", script, packed(path) if zipped else path, env={"TMPDIR": scratch}).check()
    assert int(out.stdout.split()[0]) == MEMORY + 4 * 4
    assert int(re.search(r"VmHWM:\s*(\d+)", out.stdout)[1]) < 200_000
    assert not list(scratch.iterdir())


def test_a_damaged_dump_gives_a_report_or_one_line_and_a_cut_one_never_says_no_fault(tmp_path, monkeypatch):
    whole = bad_store().write(tmp_path / "whole").read_bytes()
    monkeypatch.setattr(nvdisasm, "_programs", list)

    @settings(derandomize=True, max_examples=250, deadline=None, database=None)
    @given(st.randoms(use_true_random=True), st.sampled_from([0, 0, 3, 30, 300]), st.booleans())
    def check(chance, damage, zipped):
        data = bytearray(whole)
        for _ in range(damage):
            data[chance.randrange(20, len(data))] = chance.choice([0, 0xFF, chance.randrange(256)])
        data = gzip.compress(data, 1) if zipped else data
        (path := tmp_path / "dump").write_bytes(data if damage else data[: chance.randrange(len(data))])
        is_gpu_dump(str(path))
        try:
            report = explain(crash_from_dump(str(path)))
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert as_json(report) and (damage or report.verdict.value == "cuda-error")

    check()


@pytest.mark.parametrize(("sm", "options"), [(80, {"devices": 2}), (90, {"exited": True})])
def test_vector_usage_in_cuda_gdb_is_that_of_the_faulting_kernel(sm, options, tmp_path):
    dump = bad_store(sm, **options)
    path = dump.write(tmp_path / "dump")
    shown = cuda_gdb(path, "vector-usage --values --json", "vector-usage")
    usage = explain(crash_from_dump(str(path))).vector_usage
    assert shown.json["registers"] == {name: access._asdict() for name, access in usage.registers.items()}
    assert shown.json["values"][f"R{dump.pointer_in + 1}"] == (None if dump.exited else f"{MEMORY >> 32:#010x}")
    assert "Registers in " in shown.stdout
