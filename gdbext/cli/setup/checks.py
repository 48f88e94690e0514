"""What `doctor` checks. A check returns what it found, or raises an error that says what to do."""

import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gdbext import isa
from gdbext.cli.debugger import LOAD_PY, GdbProgram, cuda_gdb_beside, find_debugger
from gdbext.cli.failure import one_line
from gdbext.cli.setup import user_file
from gdbext.cli.setup.core_settings import core_outlook
from gdbext.cli.setup.startup_text import source_lines
from gdbext.errors import GdbextError, SetupError
from gdbext.evidence.python.stack import pystack_folder

__all__ = ["Check", "run_checks"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "failed"]
    detail: str


def run_checks(program: str) -> Iterator[Check]:
    """A check that depends on one that failed is left out."""
    if (yield from _check("gdb", lambda: _gdb(find_debugger(program)))):
        gdb = find_debugger(program)
        if (yield from _check("python", lambda: f"gdb has Python {gdb.python_version()}")):
            engine_works = yield from _check("engine", partial(_engine, gdb))
            yield from _check("start-up", partial(_startup, gdb, engine_works))
    if cuda_gdb := cuda_gdb_beside(program):
        if unusable := cuda_gdb.why_unusable():
            yield Check("cuda-gdb", "note", unusable)
        else:
            yield from _check("cuda-gdb", partial(_startup, cuda_gdb, True))
    yield from _check("decoders", _decoders)
    # gdbext works without pystack, ptrace and cores, so these are never failures.
    if pystack_folder():
        yield Check("pystack", "ok", "installed, so reports show Python's frames")
    else:
        yield Check("pystack", "note", "absent or too old, so reports lack Python's frames; install `gdbext[python]`")
    yield _tracing(program)
    cores = core_outlook()
    yield Check("cores", "ok" if cores.written else "note", cores.detail)


def _check(name: str, examine: Callable[[], str]) -> Generator[Check, None, bool]:
    try:
        check = Check(name, "ok", examine())
    except (GdbextError, ImportError) as error:
        check = Check(name, "failed", one_line(error))
    yield check
    return check.status == "ok"


def _tracing(program: str) -> Check:
    command = [sys.executable, "-m", "gdbext", "run", "--gdb", program, "--", "/bin/sh", "-c", ":"]
    tried = subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if tried.returncode:
        return Check("run", "note", "`gdbext run` cannot work: " + tried.stderr.strip().removeprefix("gdbext: "))
    return Check("run", "ok", "ptrace is allowed, so `gdbext run` works")


def _gdb(gdb: GdbProgram) -> str:
    return f"{gdb.version()}, {gdb.path}"


def _engine(gdb: GdbProgram) -> str:
    gdb.check_engine()
    return "answers from within gdb"


def _startup(gdb: GdbProgram, engine_works: bool) -> str:
    file = gdb.startup_file()
    lines = source_lines(user_file.read(file) or b"")
    for line in lines:
        if not line.loads(LOAD_PY):
            what = "another copy of gdbext" if line.target.exists() else "which no longer exists"
            raise SetupError(
                f"line {line.number} of {file} loads {line.target}, {what}",
                "Run `gdbext install`." if line.marked else "Remove that line, then run `gdbext install`.",
            )
    if lines:
        if engine_works:
            gdb.check_startup(file)
        return f"line {lines[0].number} of {file} loads gdbext"
    try:
        gdb.check_startup(file)
    except SetupError as error:
        raise SetupError(f"{file} does not load gdbext", "Run `gdbext install`.") from error
    return f"gdb loads gdbext, though not by a line in {file}"


def _decoders() -> str:
    for name in isa.ARCHITECTURES:
        architecture = isa.architecture(name)
        architecture.decode(bytes(architecture.longest_instruction))
    return ", ".join(isa.ARCHITECTURES)
