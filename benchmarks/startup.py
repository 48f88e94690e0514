"""What gdbext costs: at every start of gdb, and for one explanation of a core."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import timing
from tests.support import crash, gdb
from tests.support.build import Builder


def measure(core, rounds):
    def explain():
        report = gdb.batch("bt", "explain-sigill", core=core).check()
        assert "avx512bw" in report.stdout, report.output

    return timing.medians(
        {
            "bare gdb": lambda: gdb.batch(load=False).check(),
            "gdb with gdbext": lambda: gdb.batch().check(),
            "bt": lambda: gdb.batch("bt", core=core, load=False).check(),
            "bt, explain-sigill": explain,
        },
        rounds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        program = Builder(Path(scratch)).example()
        seconds = measure(crash.under_qemu(program, Path(scratch) / "crash", cpu="Broadwell"), rounds)
    timing.print_times(seconds)
    bare = seconds["bare gdb"]
    added = seconds["bt, explain-sigill"] - seconds["bt"]
    met = [
        timing.meets_goal("start-up with gdbext, against bare gdb", seconds["gdb with gdbext"] / bare, at_most=1.2),
        timing.meets_goal("what explain-sigill adds to bt, in bare start-ups", added / bare, at_most=4),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
