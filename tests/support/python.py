"""Python scripts that die of a SIGILL in a native library, on any host."""

import platform
import shutil
import sys
from pathlib import Path

from tests.support.build import Binary

PYTHON = Binary(Path(sys.executable), platform.machine())
JOB = {
    "job.py": "import os\n\nimport helpers  # the password is hunter2\n",
    "helpers.py": 'import sys\nimport native; token = "hunter2"\n',
}
"""job.py imports helpers.py, which dies in its import."""


def project(build, folder, files=JOB):
    """Writes the files beside `native`, a module that faults on import, and libcalled.so, whose `fault()` does."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, flags in (("native.so", ["-DON_LOAD"]), ("libcalled.so", [])):
        shutil.copy(build.library("faults_when_called.c", PYTHON.arch, flags=flags, name=name), folder)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
