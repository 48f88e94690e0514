"""SASS as text, from NVIDIA's nvdisasm: the encodings are not published."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from gdbext.cuda.targets import GpuTarget

__all__ = ["INSTRUCTION_BYTES", "OLDEST_SM", "disassemble", "programs"]

INSTRUCTION_BYTES = 16
OLDEST_SM = 70
"""Before it, instructions have 8 bytes and share words of scheduling bits."""

_FIRST_WITH_SUFFIX = 90
_TIMEOUT_SECONDS = 60
_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
_ANNOTATION = re.compile(r"\(\*.*?\*\)|\s[&?]\S+")


def programs() -> list[str]:
    """The extra's, then PATH's. Each release knows only some architectures."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    found = [str(path) for folder in folders for path in sorted(Path(folder).glob("*/bin/nvdisasm"))]
    return [path for path in dict.fromkeys([*found, shutil.which("nvdisasm")]) if path and os.access(path, os.X_OK)]


def disassemble(code: bytes, gpu: GpuTarget) -> dict[int, str]:
    """By offset, which is also how branches name their targets. Empty if any of the code is refused."""
    # The `a` form of an architecture has all of its instructions.
    name = f"SM{gpu.sm}{'a' if gpu.sm >= _FIRST_WITH_SUFFIX else ''}"
    for program in programs() if code and gpu.sm >= OLDEST_SM else ():
        if lines := _LINE.findall(_output(program, name, code)):
            return {int(offset, 16): " ".join(_ANNOTATION.sub("", text).split()) for offset, text in lines}
    return {}


def _output(program: str, architecture: str, code: bytes) -> str:
    try:
        with tempfile.NamedTemporaryFile(prefix="gdbext-") as file:
            file.write(code)
            file.flush()
            command = [program, "--binary", architecture, file.name]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
