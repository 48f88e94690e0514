"""Undo `gdbext install`.

Removes its line from the start-up files of gdb and cuda-gdb.
The package and the backups stay.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gdbext.cli.console import Console
from gdbext.cli.debugger import add_gdb_argument, cuda_gdb_beside, find_debugger, usual_startup_files
from gdbext.cli.setup import user_file
from gdbext.cli.setup.setup_command import narrate
from gdbext.cli.setup.startup_text import source_lines, without_line
from gdbext.errors import SetupError

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gdb_argument(parser)


def run(args: argparse.Namespace, console: Console) -> int:
    return narrate(_uninstall(args.gdb), console)


def _uninstall(program: str) -> Iterator[str]:
    texts = {file: user_file.read(file) or b"" for file in _startup_files(program)}
    if not any(source_lines(text) for text in texts.values()):
        yield "No start-up file of yours loads gdbext."
    for file, text in texts.items():
        if (rest := without_line(text)) != text:
            yield _write_or_remove(file, rest)
    for file, text in texts.items():
        if own := source_lines(without_line(text)):
            raise SetupError(
                f"line {own[0].number} of {file} loads gdbext, and `gdbext install` did not write it",
                "Remove it by hand.",
            )


def _startup_files(program: str) -> list[Path]:
    files = usual_startup_files()
    with suppress(SetupError):  # gdb may have been removed first
        files.append(find_debugger(program).startup_file())
    with suppress(SetupError):
        if cuda_gdb := cuda_gdb_beside(program):
            files.append(cuda_gdb.startup_file())
    return [file for file in files if file.is_file()]


def _write_or_remove(file: Path, rest: bytes) -> str:
    # `install` backs up every file that it did not create, so an empty file with no backup is ours to delete.
    if not rest and not file.is_symlink() and not user_file.has_backup(file):
        user_file.remove(file)
        return f"Removed {file}, which held only gdbext's line."
    user_file.write(file, rest)
    return f"Removed gdbext's line from {file}."
