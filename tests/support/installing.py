"""A user who installs a package of tests/programs/fastsum.c, sees it crash, and follows the report."""

import io
import os
import re
import shlex
import sys
import tarfile
from pathlib import Path

from tests.support import cli, crash, process

CPU = "Nehalem"
NEWER = "-march=haswell"
RELEASES = {"3.0.0": "-march=x86-64", "3.1.4": NEWER}


class User:
    def __init__(self, folder, *, path=(), **env):
        """Works in `folder`/app, with a home of its own. `path` goes before the usual folders of programs."""
        self.home, self.folder = folder / "home", folder / "app"
        self.home.mkdir()
        self.folder.mkdir()
        path = [*path, Path(sys.executable).parent, process.environment()["PATH"]]
        self.env = {"HOME": self.home, "PATH": ":".join(map(str, path)), **env}

    def types(self, line, **env):
        return process.run("bash", "-c", line, cwd=self.folder, env={**self.env, **env})

    def report(self, program, *args):
        core = crash.under_qemu(program, self.home / "cores", cpu=CPU, args=args)
        report = cli.gdbext("explain", "--json", core).json
        core.path.unlink()
        print(report["location"]["package"], *report["advice"], sep="\n")
        return report

    def follows(self, step, starting):
        """Types the step's command that starts with these words, after any `cd` and variables."""
        found = [c for c in re.findall("`([^`]+)`", step) if re.match(rf"(cd .* && )?(\w+=('.*'|\S+) )*{starting}", c)]
        assert len(found) == 1, step
        return self.types(found[0]).check()

    def runs(self, program, *args):
        self.types(shlex.join(map(str, [*crash.qemu_command(program, CPU), program, *args]))).check()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))
    return folder


def tarball(files, compression="gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(_bytes(content)), 0o755, 1_700_000_000
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return data.getvalue()


def _bytes(content):
    """Text, bytes, or a file to copy."""
    if isinstance(content, os.PathLike):
        return Path(content).read_bytes()
    return content.encode() if isinstance(content, str) else content
