"""The `gdbext` program, as a process of its own."""

import sys

from tests.support import process


def gdbext(*arguments, **options):
    """Takes the options of `process.run`: `env`, `cwd`, `input`."""
    return process.run(sys.executable, "-m", "gdbext", *arguments, **options)
