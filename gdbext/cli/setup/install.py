"""Load gdbext in every gdb session.

Adds one marked line to the start-up file that your gdb reads, keeps a backup
beside it, and tries the result in that gdb. It does the same for a cuda-gdb on
PATH. Safe to repeat.
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from gdbext.cli.console import Console
from gdbext.cli.debugger import LOAD_PY, GdbProgram, add_gdb_argument, cuda_gdb_beside, find_debugger
from gdbext.cli.setup import user_file
from gdbext.cli.setup.setup_command import narrate
from gdbext.cli.setup.startup_text import source_lines, with_line
from gdbext.errors import SetupError

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gdb_argument(parser)


def run(args: argparse.Namespace, console: Console) -> int:
    return narrate(_install(args.gdb), console)


def _install(program: str) -> Iterator[str]:
    cuda_gdb = cuda_gdb_beside(program)
    unusable = cuda_gdb and cuda_gdb.why_unusable()
    if shutil.which(program) or cuda_gdb is None or unusable:
        yield from _install_in(find_debugger(program), "explain-sigill")
    if unusable:
        yield unusable
    elif cuda_gdb:
        yield from _install_in(cuda_gdb, "explain-cuda")


def _install_in(gdb: GdbProgram, command: str) -> Iterator[str]:
    version = gdb.version()
    gdb.python_version()
    gdb.check_engine()
    file = gdb.startup_file()
    old = user_file.read(file)
    new = _wanted_text(file, old or b"")
    if new == old:
        gdb.check_startup(file)
        yield f"{file} already loads gdbext."
    else:
        backup = _write_and_verify(gdb, file, old, new)
        yield f"{file} now has the line: source {LOAD_PY}"
        if backup:
            yield f"Its earlier text is in {backup}."
    yield f"{command} works in {version}."


def _wanted_text(file: Path, text: bytes) -> bytes:
    lines = source_lines(text)
    for line in lines:
        if not line.marked and not line.loads(LOAD_PY):
            raise SetupError(
                f"line {line.number} of {file} loads another copy of gdbext, {line.target}",
                "Remove that line, then run `gdbext install`.",
            )
    if lines and not any(line.marked for line in lines):
        return text
    if not lines and text.removesuffix(b"\n").removesuffix(b"\r").endswith(b"\\"):
        raise SetupError(
            f"{file} ends in a backslash, which would join gdbext's line to yours",
            "Add an empty line after it, then run `gdbext install`.",
        )
    return with_line(text, LOAD_PY)


def _write_and_verify(gdb: GdbProgram, file: Path, old: bytes | None, new: bytes) -> Path | None:
    """Write `new`, and undo that unless gdb then loads gdbext. Return the backup's path, if the file existed."""
    backup = None if old is None else user_file.back_up(file, old)
    user_file.write(file, new)
    with ExitStack() as undo:
        if old is None:
            undo.callback(user_file.remove, file)
        else:
            undo.callback(user_file.write, file, old)
        gdb.check_startup(file)
        undo.pop_all()
    return backup
