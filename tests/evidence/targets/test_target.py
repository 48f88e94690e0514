"""Signals have Linux's names on any host."""

from gdbext.evidence.targets.target import SIGNALS, Signal
from tests.support import process


def test_signals_have_the_names_that_a_linux_shell_gives_them():
    numbers = [*range(1, 32), 34, 64]
    theirs = process.run("bash", "-c", 'kill -l "$@"', "-", *numbers).check().stdout.split()
    assert [Signal(number).name for number in numbers] == [f"SIG{name}" for name in theirs]
    assert list(SIGNALS.values()) == numbers
