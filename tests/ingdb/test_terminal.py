"""An interactive gdb on a terminal."""

import os
import re

import pexpect
import pytest

from tests.support import gdb, process
from tests.support.in_gdb import STATUS, assert_no_traceback, engine_of, is_alive

PROMPT = "(gdb) "
COLOUR = re.compile(r"\x1b\[[\d;]*m")
ESCAPE = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, line, env):
        env = process.environment({"TERM": "xterm", "LINES": None, "COLUMNS": None, "INPUTRC": os.devnull, **env})
        self.child = pexpect.spawn(
            line[0], line[1:], env=env, encoding="utf-8", dimensions=(200, 100), timeout=process.TIMEOUT
        )
        self.child.delaybeforesend = None
        self.until(PROMPT)

    def until(self, text):
        self.child.expect_exact(text)
        assert_no_traceback(self.child.before)
        return self.child.before

    def type(self, line):
        self.child.sendline(line)
        return self.until(PROMPT).partition("\n")[2]


@pytest.fixture
def open_terminal(example_core, any_gdb):
    opened = []

    def start(**env):
        opened.append(Terminal(gdb.command_line(core=example_core, gdb=any_gdb, batch=False), env))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.child.close(force=True)


def test_colour_follows_gdbs_style_setting_and_stays_out_of_files_and_pipes(open_terminal, tmp_path):
    terminal = open_terminal()
    has_styles = "is enabled" in terminal.type("show style enabled")
    assert bool(COLOUR.search(terminal.type("explain-sigill"))) == has_styles
    terminal.type(f"explain-sigill -o {tmp_path}/report")
    assert "\x1b" not in (tmp_path / "report").read_text()
    captured = terminal.type("python print(repr(gdb.execute('explain-sigill', to_string=True)))")
    assert "vmovdqu8" in captured and "\\x1b" not in captured
    terminal.type("set style enabled off")
    assert not COLOUR.search(terminal.type("explain-sigill"))


def test_no_color_is_obeyed(open_terminal):
    text = open_terminal(NO_COLOR="1").type("explain-sigill")
    assert "vmovdqu8" in text and not COLOUR.search(text)


def test_a_narrow_terminal_breaks_lines_between_words(open_terminal):
    terminal = open_terminal()
    wide = ESCAPE.sub("", terminal.type("explain-sigill"))
    terminal.type("set width 50")
    narrow = ESCAPE.sub("", terminal.type("explain-sigill"))
    assert [line for line in narrow.splitlines() if len(line) > 50 and "/" not in line] == []
    assert {word for word in wide.split() if word.isalpha()} <= set(narrow.split())


def test_the_pager_may_be_continued_or_quit(open_terminal):
    terminal = open_terminal()
    terminal.type("set height 6")
    for answer, complete in (("q", False), ("c", True)):
        terminal.child.sendline("explain-sigill")
        terminal.until("without paging--")
        assert ("What to do" in ESCAPE.sub("", terminal.type(answer))) == complete


def test_ctrl_c_ends_the_command_and_its_engine_but_not_gdb(open_terminal, tmp_path):
    terminal = open_terminal()
    os.mkfifo(tmp_path / "fifo")  # the engine waits for ever to open it
    terminal.child.sendline(f"explain-sigill -o {tmp_path}/fifo")
    engine = engine_of(terminal.child.pid)
    terminal.child.sendintr()
    assert "Quit" in terminal.until(PROMPT)
    assert not is_alive(engine)
    assert "status=2" in terminal.type(STATUS)
    assert "vmovdqu8" in terminal.type("explain-sigill")


def test_tab_completes_options_and_hyphenated_cpus(open_terminal):
    text = open_terminal().type("vector-usage --js\t--cpu epyc-ge\tfrob_ini\t")
    assert '"function": "frob_init"' in text and '"missing": []' in text


def test_enter_does_not_repeat_the_command(open_terminal):
    terminal = open_terminal()
    assert "vmovdqu8" in terminal.type("explain-sigill")
    assert "vmovdqu8" not in terminal.type("")
