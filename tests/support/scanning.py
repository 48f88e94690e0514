"""Scanning a file, and finding out the truth by running it."""

import os
import signal

from gdbext import api
from tests.support import crash, process


def scanned(path, cpu="nehalem", **options):
    """The one file's part of the JSON."""
    (file,) = api.to_dict(api.scan(path, cpu, **options))["files"]
    return file


def verdicts(report):
    return {os.path.basename(file["path"]): file["verdict"] for file in report["files"]}


def truth(program, cpu="Nehalem", args=(), **options):
    """What happens under qemu: "runs" or "faults"."""
    command = ["sh", "-c", 'ulimit -c 0; exec "$@"', "-", *crash.qemu_command(program, cpu), program, *args]
    result = process.run(*command, **options)
    assert result.status in (0, -signal.SIGILL), result.output
    return "faults" if result.status else "runs"


def library(build, text, *flags, arch="x86_64", name="libtest.so"):
    """Optimised and stripped."""
    return build.library(build.source(text), arch, flags=["-O2", "-g0", "-s", *flags], name=name)
