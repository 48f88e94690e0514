"""What `gdbext run` adds to a large program, and to many small ones, that do not crash."""

import argparse
import sys

from benchmarks import timing
from benchmarks.explain import first_release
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
    met = [timing.meets_goal("seconds that gdbext run adds", added, at_most=1), many_processes(rounds)]
    return 0 if all(met) else 1


def many_processes(rounds):
    loop = ("sh", "-c", "for i in $(seq 1000); do /bin/true; done")
    released = first_release()
    seconds = timing.medians(
        {
            "1,000 times true": lambda: process.run(*loop).check(),
            "under the first release": lambda: process.run(released, "run", "--", *loop).check(),
            "under gdbext run": lambda: cli.gdbext("run", "--", *loop).check(),
        },
        rounds,
    )
    timing.print_times(seconds)
    ratio = seconds["under gdbext run"] / seconds["under the first release"]
    return timing.meets_goal("Time over the first release's", ratio, at_most=1)


if __name__ == "__main__":
    sys.exit(main())
