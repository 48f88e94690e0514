"""Running a command to its end, and reading what it printed."""

import json
import os
import subprocess
from dataclasses import dataclass

TIMEOUT = 120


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
    return Result(done.stdout, done.stderr, done.returncode)
