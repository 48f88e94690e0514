"""pytest-xdist under `gdbext run`, again and again on a busy machine. Workers crash while others start."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.cli.run.test_runners import SUITE, XDIST
from tests.support import cli
from tests.support.build import Builder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--gdb", default="gdb")
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copy(Builder(folder).library("faults_when_called.c", name="libcalled.so"), folder)
        (folder / "test_sums.py").write_text(SUITE)
        stack.callback(stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"])).kill)
        for number in range(1, args.rounds + 1):
            result = cli.gdbext("run", "--json", "-o", f"{number}.jsonl", "--gdb", args.gdb, "--", *XDIST, cwd=folder)
            lines = (folder / f"{number}.jsonl").read_text().splitlines()
            tests = sorted(json.loads(line)["process"]["test"] for line in lines)
            if (result.status, tests) != (1, [f"test_sums.py::test_sum[{n}]" for n in (1, 3, 5)]):
                return f"Round {number} ended with {result.status}, and reported {tests}:\n{result.output}"
    print(f"{args.rounds} rounds in a row ended with 1, and reported each crash once.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
