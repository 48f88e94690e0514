"""The verdicts of `gdbext scan --cpu nehalem` on real libraries and wheels, against running them under qemu."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from gdbext.tables import read_table
from tests.support import cache, cli, process, scanning

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
LEAST_DECIDED = 0.7


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *arguments, "--quiet", "--only-binary", ":all:"]
    process.run(*command, timeout=cache.INSTALL_TIMEOUT).check()


def fetched(requirement, also):
    """A folder with the wheel in it, and with the wheel and all that it needs installed in `site`."""

    def fill(folder):
        pip("download", "--no-deps", "--dest", folder, requirement)
        pip("install", "--no-compile", "--target", folder / "site", requirement, *also.split())

    return cache.folder(f"verdict-{requirement}", is_current=lambda folder: (folder / "site").is_dir(), fill=fill)


def truth(workload, folder):
    return scanning.truth(sys.executable, args=["-S", "-c", workload], cwd=folder, env=ONE_THREAD, timeout=900)


def measure(row):
    name, workload = row["scanned"], row["workload"]
    if "==" in name:
        folder = fetched(name, row["also"])
        path, real = next(folder.glob("*.whl")), truth(workload, folder / "site")
        if row["forced"] and truth(row["forced"], folder / "site") == "faults":
            real = "faults if forced"
    else:
        path = Path(process.run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()
        real = truth(f"import ctypes as c; l = c.CDLL({str(path)!r}); {workload}", None)
    report = cli.gdbext("scan", "--json", "--cpu", "nehalem", path, timeout=1800).json
    return real, report["verdict"], bool(report["missing"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the starts of some names")
    only = tuple(parser.parse_args().only) or ("",)
    outcomes = Counter()
    print("| scanned | under qemu | verdict | | uses what Nehalem lacks |\n|---|---|---|---|---|")
    for row in read_table(__file__, "verdicts.tsv"):
        if row["scanned"].startswith(only):
            real, verdict, uses = measure(row)
            outcome = "unsure" if verdict == "unsure" else "right" if verdict == real else "wrong"
            outcomes[outcome] += 1
            print(f"| {row['scanned']} | {real} | {verdict} | {outcome} | {'yes' if uses else 'no'} |", flush=True)
    decided = 1 - outcomes["unsure"] / outcomes.total()
    print(f"\n{outcomes['right']} right, {outcomes['wrong']} wrong, {outcomes['unsure']} unsure: {decided:.0%} decided")
    return 0 if not outcomes["wrong"] and decided >= LEAST_DECIDED else 1


if __name__ == "__main__":
    sys.exit(main())
