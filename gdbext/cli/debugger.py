"""The user's gdb, as a program to put questions to."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gdbext.errors import SetupError

__all__ = [
    "DEFAULT_GDB",
    "LOAD_PY",
    "GdbProgram",
    "add_gdb_argument",
    "cuda_gdb_beside",
    "find_debugger",
    "usual_startup_files",
]

LOAD_PY = Path(__file__).absolute().parents[1] / "load.py"

# A part of the program's name, and the start-up file in the home folder that all its versions read. First match wins.
_HOME_FILES = (("cuda-gdb", ".cuda-gdbinit"), ("", ".gdbinit"))
DEFAULT_GDB = "gdb"

_OLDEST_PYTHON = (3, 6)
_TIMEOUT_SECONDS = 60
_GET_GDB = "Install a full gdb (`apt install gdb`, `dnf install gdb`), or name one with --gdb PROGRAM."


@dataclass(frozen=True)
class GdbProgram:
    path: str

    def version(self) -> str:
        answer = self._ask("--version")
        if answer.returncode:
            raise SetupError(f"{self.path} does not start ({_complaint(answer)})", _GET_GDB)
        banner = re.search(r"^(GNU gdb|NVIDIA \(R\) (cuda-gdb|CUDA Debugger)).*", answer.stdout, re.MULTILINE)
        if not banner:
            raise SetupError(f"{self.path} does not answer --version as gdb does", _GET_GDB)
        return banner[0]

    def python_version(self) -> str:
        """The version of gdb's own Python, which is one that gdbext can load into."""
        answer = self._ask("-nx", "-batch", "-ex", "python import sys; print('Python %d.%d.%d' % sys.version_info[:3])")
        found = re.search(r"^Python ((\d+)\.(\d+)\.\d+)$", answer.stdout, re.MULTILINE)
        if not found:
            raise SetupError(f"{self.path} has no working Python ({_complaint(answer)})", _GET_GDB)
        if (int(found[2]), int(found[3])) < _OLDEST_PYTHON:
            oldest = ".".join(map(str, _OLDEST_PYTHON))
            raise SetupError(f"{self.path} has Python {found[1]}, and gdbext needs {oldest} or later", _GET_GDB)
        return found[1]

    def why_unusable(self) -> str | None:
        """NVIDIA builds some versions of cuda-gdb without Python, which is no fault in the user's setup."""
        try:
            self.version()
            self.python_version()
        except SetupError as error:
            return f"{error.cause}, so gdbext cannot load there. `gdbext explain DUMP` reads GPU core dumps without it."
        return None

    def startup_file(self) -> Path:
        """The user's file that this gdb reads, or the one to create if there is none.

        gdb reads only the first that exists of a list that depends on its version and system, and `--help` names it.
        The file in the home folder is last on every list, so creating it hides no other.
        """
        named = re.search(r"\* user-specific init file: (.+)", self._ask("--help").stdout)
        if named:
            return Path(named[1])
        return Path.home() / next(file for name, file in _HOME_FILES if name in os.path.basename(self.path))

    def check_engine(self) -> None:
        """Load gdbext into a bare gdb, and have the engine answer a command."""
        if complaint := self._engine_complaint("-nx", "-ex", f"source {LOAD_PY}"):
            raise SetupError(
                f"gdbext does not work in {self.path} ({complaint})",
                "Install gdbext again, or set GDBEXT_PYTHON to the Python that has it.",
            )

    def check_startup(self, file: Path) -> None:
        """The same in a gdb that starts as the user's does."""
        if complaint := self._engine_complaint():
            raise SetupError(
                f"gdb does not get as far as gdbext's line in {file} ({complaint})",
                "gdb stops reading that file at its first error: correct it, then run `gdbext install`.",
            )

    def _engine_complaint(self, *options: str) -> str | None:
        answer = self._ask(*options, "-batch", "-ex", "explain-sigill --help")
        return None if "usage: explain-sigill" in answer.stdout else _complaint(answer)

    def _ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        # An empty folder, because gdb also looks for a start-up file in the current one.
        with tempfile.TemporaryDirectory() as nowhere:
            try:
                return subprocess.run(
                    [self.path, *arguments],
                    cwd=nowhere,
                    env={**os.environ, "LANGUAGE": "C"},  # gdb translates its messages
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="surrogateescape",
                    timeout=_TIMEOUT_SECONDS,
                )
            except OSError as error:
                raise SetupError(f"cannot run {self.path}: {error.strerror}", _GET_GDB) from error
            except subprocess.TimeoutExpired as error:
                raise SetupError(
                    f"{self.path} did not finish within {_TIMEOUT_SECONDS} seconds",
                    "Run `gdb -batch` to see what it waits for.",
                ) from error


def add_gdb_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gdb", default=DEFAULT_GDB, metavar="PROGRAM", help="the gdb to use (default: gdb on PATH)")


def find_debugger(program: str) -> GdbProgram:
    path = shutil.which(program)
    if path is None:
        raise SetupError(f"there is no program '{program}'", _GET_GDB)
    return GdbProgram(os.path.abspath(path))


def cuda_gdb_beside(program: str) -> GdbProgram | None:
    """The cuda-gdb on PATH, unless the user has named the one debugger that is meant."""
    path = shutil.which("cuda-gdb") if program == DEFAULT_GDB else None
    return GdbProgram(os.path.abspath(path)) if path else None


def usual_startup_files() -> list[Path]:
    """The files that some gdb may read, for when there is none to ask."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [config / "gdb" / "gdbinit", *(Path.home() / file for _, file in _HOME_FILES)]


def _complaint(answer: subprocess.CompletedProcess[str]) -> str:
    """What gdb said last, less the error that only follows from the others."""
    lines = [line.strip() for line in answer.stderr.splitlines() if line.strip()]
    causes = [line for line in lines if not line.startswith('Undefined command: "explain-sigill"')]
    return " ".join((causes or lines)[-2:]).rstrip(".") or f"no message, exit status {answer.returncode}"
