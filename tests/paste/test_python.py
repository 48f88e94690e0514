"""Pasted output of faulthandler. The real one where it is at hand; other versions' formats are written out."""

import pytest

from gdbext import api
from tests.paste.test_read import DRESSES, each_line
from tests.support import process
from tests.support.python import PYTHON, project

SCRIPT = """import threading, time
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
def übung():
    import native
threading.Thread(target=übung).start()
time.sleep(60)
"""
FATAL = "Fatal Python error: Illegal instruction\n\n"
CURRENT = "Current thread 0x00007f0000001000 (most recent call first):\n"
MINE = '  File "/srv/job.py", line 7 in run\n'
OTHER = 'Thread 0x00007f0000002000 (most recent call first):\n  File "/srv/idle.py", line 9 in wait\n\n'


def frames(folder, text):
    (folder / "paste").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(frame.file, frame.line, frame.function) for frame in api.explain(folder / "paste").python or ()]


@pytest.fixture(scope="module")
def real(build, tmp_path_factory):
    job = project(build, tmp_path_factory.mktemp("café"), {"job.py": SCRIPT}) / "job.py"
    return job, process.run(PYTHON, "-X", "faulthandler", job, cwd=job.parent).stderr


PREFIXES = {
    prefix: lambda text, prefix=prefix: each_line(lambda line: prefix + line)(text)
    for prefix in ("[rank0]: ", "(Worker pid=12) ", "Feb 03 04:05:06 box app[7]: ", "web-1  | ", "E       ")
}


@pytest.mark.parametrize("dress", {**DRESSES, **PREFIXES})
def test_the_current_threads_frames_are_read_in_any_dress(real, tmp_path, dress):
    job, text = real
    found = frames(tmp_path, {**DRESSES, **PREFIXES}[dress](text))
    assert found[0] == (str(job), 4, "übung")
    assert [function for _, _, function in found[1:]] == ["run", "_bootstrap_inner", "_bootstrap"]


def test_no_source_file_of_the_reader_is_quoted(real, tmp_path):
    (tmp_path / "paste").write_text(real[1])
    assert {frame.import_statement for frame in api.explain(tmp_path / "paste").python} == {None}


@pytest.mark.parametrize(
    "text",
    [
        FATAL + OTHER + CURRENT + MINE + "\n" + OTHER,
        FATAL + CURRENT.replace(" (", " [Thread-1 (work)] (") + "  Garbage-collecting\n" + MINE,
        FATAL + "Stack (most recent call first):\n" + MINE,
        FATAL + CURRENT + MINE + '\nCurrent thread\'s C stack trace (most recent call first):\n  Binary file "a.so"\n',
        "Windows fatal exception: code 0xc000001d\n\n" + CURRENT + MINE,
        CURRENT + MINE + "Illegal instruction (core dumped)\n",
        FATAL + CURRENT + MINE + 'Traceback (most recent call last):\n  File "/srv/idle.py", line 9, in wait\n',
        "Fatal Python error: Segmentation fault\n\n" + "Current t" + OTHER[1:] + FATAL + CURRENT + MINE,
        "Fatal Python error: " * 2 + "Illegal instruction" * 2 + "\n\n" + CURRENT + MINE,
        FATAL + OTHER * 8000 + CURRENT + MINE + OTHER * 8000,
        "what():  CUDA error: an illegal memory access was encountered\nFatal Python error: Aborted\n" + CURRENT + MINE,
    ],
    ids=[
        "threads",
        "named",
        "one",
        "c stack",
        "windows",
        "headless",
        "traceback",
        "second",
        "two at once",
        "long",
        "cuda",
    ],
)
def test_other_formats(tmp_path, text):
    assert frames(tmp_path, text) == [("/srv/job.py", 7, "run")]


@pytest.mark.parametrize(
    "text",
    [
        FATAL + OTHER,
        FATAL + CURRENT + "  <no Python frame>\n\n" + OTHER,
        "Fatal Python error: Segmentation fault\n\n" + CURRENT + MINE,
        "Fatal Python error: Aborted\n\n" + CURRENT + MINE + "Another run: Illegal instruction (core dumped)\n",
    ],
)
def test_frames_of_another_thread_or_signal_are_not_taken(tmp_path, text):
    assert frames(tmp_path, text) == []


def test_windows_paths_unknown_lines_and_names_that_markdown_dropped(tmp_path):
    text = '  File "C:\\tools\\new.py", line ??? in \n  File "", line 219 in _load\n' + MINE
    assert frames(tmp_path, FATAL + CURRENT + text) == [("C:\\tools\\new.py", None, "?"), ("/srv/job.py", 7, "run")]
