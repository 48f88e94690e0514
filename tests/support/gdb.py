"""Real gdb in batch mode, with gdbext loaded and nothing of the user's."""

import platform

from tests.support import conda, process, tools
from tests.support.architectures import ARCHITECTURES
from tests.support.paths import LOAD_PY

# From conda-forge, for `wide` tests. 8.2 has Python 3.6.
VERSIONS = ("8.2", "10.2", "16.3", "18.1")


def program_for(arch="x86_64"):
    """A gdb that can read this architecture."""
    return tools.require("gdb" if ARCHITECTURES[arch].native else "gdb-multiarch")


def version(number):
    """The path of conda-forge's gdb of that version."""
    if platform.machine() != "x86_64":
        tools.unavailable("conda-forge's gdb reads x86 programs on an x86 host only")
    return conda.environment(f"gdb-{number}", f"gdb={number}") / "bin" / "gdb"


def command_line(*commands, program=None, core=None, gdb=None, before=(), load=True, batch=True):
    """`program` is a Binary or a path, `core` a Core or a path. `before` runs before any file is opened."""
    program = program or getattr(core, "program", None)
    line = [gdb or program_for(getattr(program, "arch", "x86_64")), "-nx", "-q", *(["-batch"] if batch else [])]
    for command in [*([f"source {LOAD_PY}"] if load else []), *before]:
        line += ["-iex", command]
    for command in commands:
        line += ["-ex", command]
    return [str(word) for word in (*line, *([program] if program else []), *(["-c", core] if core else []))]


def batch(*commands, program=None, core=None, gdb=None, before=(), load=True, **options):
    """Run the commands and return a `process.Result`. Also takes the options of `process.run`."""
    return process.run(
        *command_line(*commands, program=program, core=core, gdb=gdb, before=before, load=load), **options
    )
