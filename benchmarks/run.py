"""What `gdbext run` adds to a large program that does not crash."""

import argparse
import sys

from benchmarks import timing
from tests.support import cli, process, wheels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    command = (wheels.python("torch", "torch==2.13.0"), "-c", "import torch")
    seconds = timing.medians(
        {
            "import torch": lambda: process.run(*command).check(),
            "under gdbext run": lambda: cli.gdbext("run", "--", *command).check(),
        },
        rounds,
    )
    timing.print_times(seconds)
    added = seconds["under gdbext run"] - seconds["import torch"]
    return 0 if timing.meets_goal("seconds that gdbext run adds", added, at_most=1) else 1


if __name__ == "__main__":
    sys.exit(main())
