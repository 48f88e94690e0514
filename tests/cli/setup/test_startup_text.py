from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.cli.setup.startup_text import source_lines, with_line, without_line

HERE, THERE = Path("/a b/gdbext/load.py"), Path("/c\\1/gdbext/load.py")
PIECES = [b"\n", b"\r\n", b"set x", b"# \xff", b" ", b"source ~/gef.py", b"# source /x/gdbext/load.py"]
texts = st.lists(st.sampled_from(PIECES)).map(b"".join)


@settings(derandomize=True, deadline=None)
@given(texts)
def test_removing_the_line_gives_back_every_byte(text):
    assert without_line(with_line(text, HERE)) == text


@settings(derandomize=True, deadline=None)
@given(texts)
def test_a_second_line_replaces_the_first(text):
    twice = with_line(with_line(text, THERE), HERE)
    assert twice == with_line(text, HERE)
    assert [line.target for line in source_lines(twice) if line.marked] == [HERE]


def test_a_crlf_file_gets_crlf_lines():
    text = with_line(b"set x\r\n", HERE)
    assert text.count(b"\n") == text.count(b"\r\n") == 3


def test_lines_that_a_merge_doubled_become_one():
    once = with_line(b"set x\n", THERE)
    assert with_line(once + once, HERE) == with_line(b"set x\n", HERE) + b"set x\n"
