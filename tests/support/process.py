"""Running a command to its end, and reading what it printed."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 120
OBSERVERS = []
"""Each is called with all that a command printed, and the JSON that it wrote with `-o`."""


@dataclass(frozen=True)
class Result:
    stdout: str
    stderr: str
    status: int

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json_lines(self):
        """Every JSON object that stands on a line of its own, among whatever else was printed."""
        return [json.loads(line) for line in self.stdout.split("\n") if line.startswith('{"')]

    @property
    def json(self):
        """The only JSON object."""
        found = self.json_lines
        assert len(found) == 1, f"expected one JSON line, got {len(found)}:\n{self.output}"
        return found[0]

    def check(self):
        assert self.status == 0, f"exit status {self.status}:\n{self.output}"
        return self


def environment(changes=None):
    """The tests' environment with `changes`; None removes a variable. No debugger may fetch from the network."""
    merged = {**os.environ, "DEBUGINFOD_URLS": "", **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, env=None, cwd=None, input="", timeout=TIMEOUT, **options):
    done = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        cwd=cwd,
        input=input,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=timeout,
        **options,
    )
    for observe in OBSERVERS:
        observe("\n".join([done.stdout, done.stderr, *_json_files(" ".join(done.args), cwd)]))
    return Result(done.stdout, done.stderr, done.returncode)


def _json_files(line, cwd):
    names = re.findall(r" (?:-o|--output) (?!/dev/)(\S+)", line) if "--json" in line else []
    paths = (Path(cwd or ".", name) for name in names)
    return [path.read_text(errors="replace") for path in paths if path.is_file()]
