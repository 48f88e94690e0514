"""What `catch-cuda-error` adds to successful calls of the real driver."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import timing
from tests.support import cuda, gdb
from tests.support.build import Builder

_MANY, _FEW = 200_000_000, 2_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        flags = [*cuda.toolkit().driver_flags, "-pthread"]
        program = Builder(Path(folder)).program("cuda_launches.cc", flags=flags, compiler="g++")

        def run(calls, *commands):
            return lambda: gdb.batch("set gdbext auto-explain off", *commands, f"run {calls}", program=program).check()

        seconds = timing.medians(
            {
                "gdb, 1 call": run(1),
                "gdb, many calls": run(_MANY),
                "catching, 1 call": run(1, "catch-cuda-error"),
                "catching, many calls": run(_MANY, "catch-cuda-error"),
                "by name, few calls": run(_FEW, "catch-cuda-error --by-name"),
            },
            rounds,
        )
    timing.print_times(seconds)
    by_name = (seconds["by name, few calls"] - seconds["catching, 1 call"]) / _FEW
    print(f"{'a call with --by-name':<58} {by_name * 1000:7.2f} ms")
    caught = seconds["catching, many calls"] - seconds["catching, 1 call"]
    plain = seconds["gdb, many calls"] - seconds["gdb, 1 call"]
    return 0 if timing.meets_goal("a successful call, catching against not", caught / plain, at_most=1.2) else 1


if __name__ == "__main__":
    sys.exit(main())
