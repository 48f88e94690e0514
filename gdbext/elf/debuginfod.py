"""Fetches a file with elfutils' own client, which has the user's servers, cache, time limits and credentials."""

import os
import shutil
import subprocess

from gdbext.errors import InputError, SetupError

__all__ = ["check_client", "fetch"]

_CLIENT = "debuginfod-find"
_NEXT_STEP = "Check DEBUGINFOD_URLS."


def check_client() -> None:
    if shutil.which(_CLIENT) is None:
        raise SetupError(
            f"--debuginfod needs {_CLIENT}, which is not on PATH",
            "Install elfutils' client (`apt install debuginfod`), or leave the option out.",
        )
    if not os.environ.get("DEBUGINFOD_URLS", "").strip():
        raise SetupError("--debuginfod has no server to ask", "Set DEBUGINFOD_URLS to the server's URL.")


def fetch(artifact: str, build_id: str) -> str:
    """The file's path in the client's cache."""
    try:
        done = subprocess.run([_CLIENT, artifact, build_id], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise InputError(f"cannot run {_CLIENT}: {error.strerror}", _NEXT_STEP) from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(complaint or f"exit status {done.returncode}", _NEXT_STEP)
    return os.fsdecode(done.stdout.removesuffix(b"\n"))
