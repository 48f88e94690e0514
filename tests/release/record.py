"""Records what this checkout promises, on the day that it is released: `python -m tests.release.record COMMIT`."""

import sys
import tempfile
from pathlib import Path

from tests.release import FOLDER, interface, invocations
from tests.support import cli
from tests.support.build import Builder
from tests.support.paths import ROOT


def record(release, scratch):
    def save(name, text):
        """The folders of this machine get names that could be anybody's."""
        (release / name).write_text(text.replace(str(scratch), "/srv/crash").replace(str(ROOT), "/opt/gdbext"))

    home = scratch / "home"
    home.mkdir()
    save("interface.txt", "".join(f"{fact}\n" for fact in (*interface.command_facts(), *interface.api_facts())))
    cli.gdbext("install", env={"HOME": home, "XDG_CONFIG_HOME": None}).check()
    save("gdbinit", (home / ".gdbinit").read_text())
    invocations.make_inputs(Builder(scratch), scratch)
    invocations.make_gpu_inputs(scratch)
    for invocation in invocations.INVOCATIONS:
        if invocation.saved_as:
            lines = invocations.invoke(invocation, scratch, home).stdout.splitlines(keepends=True)
            save(f"{invocation.saved_as}.jsonl", "".join(line for line in lines if line.startswith('{"')))


if __name__ == "__main__":
    (commit,) = sys.argv[1:]
    (FOLDER / commit).mkdir()  # fails for a release that is on record already
    with tempfile.TemporaryDirectory() as folder:
        record(FOLDER / commit, Path(folder))
