"""Which process crashed, and in which test, from real cores."""

import pytest

from gdbext import api
from gdbext.evidence.process import command_line
from gdbext.masking import masked
from tests.support import cli, crash, gdb, process, tools
from tests.support.build import Binary
from tests.support.python import PYTHON, project

ARGUMENTS = ["job.py", "a b", "--api-key", "hunter2", "x" * 90]


def under_qemu(program, folder, **options):
    return crash.under_qemu(program, folder, cpu="max", **options)


@pytest.mark.parametrize("make_core", [crash.natively, crash.by_gcore, under_qemu])
def test_the_whole_command_line_and_the_test(build, tmp_path, make_core):
    script = "import os\nos.environ['PYTEST_CURRENT_TEST'] = 'test_sums.py::test_sum[1] (call)'\nimport native\n"
    core = make_core(PYTHON, project(build, tmp_path, {"job.py": script}), args=ARGUMENTS)
    report = api.explain(core)
    assert report.process.command == f"{PYTHON} job.py 'a b' --api-key *** {'x' * 90}"
    assert (report.process.pid, report.process.test) == (report.thread, "test_sums.py::test_sum[1]")
    text = cli.gdbext("explain", core).stdout
    assert "test_sums.py::test_sum[1]" in text and "hunter2" not in text


@pytest.mark.native_x86
def test_a_threads_name_in_a_live_process(build):
    source = build.source(
        "#include <pthread.h>\n#include <sys/prctl.h>\n"
        'void *work(void *_) { prctl(PR_SET_NAME, "mixer-3"); __builtin_trap(); }\n'
        "int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }"
    )
    program = build.program(source, flags=["-pthread"])
    assert gdb.batch("run", "explain-sigill --json", program=program).json["process"]["thread_name"] == "mixer-3"
    assert ", in thread mixer-3" in cli.gdbext("run", program).stderr


@pytest.mark.native_x86
def test_a_rust_test_is_named_from_a_core(tmp_path):
    tests = '#[test] fn passes() {}\n#[test] fn adds_vectors_of_many_lanes() { unsafe { std::arch::asm!("ud2") } }'
    (tmp_path / "sums.rs").write_text(tests)
    process.run(tools.require("rustc"), "--test", "-O", "sums.rs", cwd=tmp_path).check()
    options = {"args": ["--test-threads=2"], "env": {"PYTEST_CURRENT_TEST": None}}
    core = crash.natively(Binary(tmp_path / "sums", "x86_64"), tmp_path, **options)
    assert api.explain(core).process.test == "adds_vectors_of_many_lanes"


@pytest.mark.native_x86
def test_a_thread_that_a_rust_test_starts_is_no_test(tmp_path):
    spawn = 'std::thread::Builder::new().name("mixer".into()).spawn(|| unsafe { std::arch::asm!("ud2") })'
    (tmp_path / "sums.rs").write_text(f"#[test] fn spawns() {{ {spawn}.unwrap().join().unwrap() }}")
    process.run(tools.require("rustc"), "--test", "sums.rs", cwd=tmp_path).check()
    core = crash.natively(Binary(tmp_path / "sums", "x86_64"), tmp_path, env={"PYTEST_CURRENT_TEST": None})
    assert api.explain(core).process.test is None


@pytest.mark.parametrize(
    "words",
    [
        ["app", "--token", "hunter2"],
        ["app", "--db-password=hunter2 and more"],
        ["env", "AWS_SECRET_ACCESS_KEY=hunter2", "app"],
        ["app", "postgres://ann:hunter2@db/sums"],
        ["app", "https://example.com/model?access_token=hunter2&size=3"],
        ["curl", "-H", "Authorization: Bearer hunter2"],
        ["sh", "-c", "HF_TOKEN=hunter2 app --passwd 'hunter2 too'"],
        ["python", "-c", "login(api_key='hunter2')"],
        ["app", '{"clientSecret": "hunter2"}'],
        ["app", "hf_hunter2hunter2hunter2hunter2"],
        ["app", "--db", "Server=db;Uid=ann;Pwd=hunter2;"],
        ["curl", "--user", "ann:hunter2", "-H", "Cookie: a=b; session=hunter2"],
        ["sh", "-c", "DBPASS=hunter2 mysql -uann -phunter2 sums"],
        ["app", "https://example.com/a?key=hunter2&X-Amz-Signature=hunter2", "postgres://ann:x/hunter2@db"],
        ["/usr/bin/mysql", "-phunter2"],
        ["java", "-Djavax.net.ssl.keyStorePassword=hunter2"],
    ],
)
def test_a_secret_is_masked(words):
    shown = masked(command_line(words))
    assert shown.startswith(words[0]) and "***" in str(shown) and "hunter2" not in str(shown)


@pytest.mark.parametrize(
    "line",
    [
        "app --max-tokens 100 --tokenizer gpt2 --keep 3 -p 8080 --bypass cache https://example.com:8080/a",
        "ffmpeg -pass 1 --no-auth model.bin hf_wikitext_103_raw_v1",
        "docker://ubuntu:22.04@sha256:ab test_a[sort_key=name]",
        "pytest tests/test_auth.py::test_token tests::secret::works --monkey=3 --use-token --verbose",
    ],
)
def test_nothing_else_is(line):
    assert masked(line) == line
