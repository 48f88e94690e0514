"""Will these programs, libraries, static archives, wheels or folders run on a CPU? Nothing of them is run.

faults: start-up code reaches what the CPU lacks with no test on the way, or the whole file was built for it.
runs: nothing is missing, or all of that is behind tests of the CPU. unsure: the code does not show which.
Exit code: 0 runs, 1 faults, 3 unsure, 2 an input could not be read."""

import argparse
import sys

from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.failure import EXIT_ERROR, one_line
from gdbext.cli.options import add_cpu_argument, add_gpu_argument, add_jobs_argument, chosen_cpu, chosen_jobs
from gdbext.cli.output import Output, add_output_arguments
from gdbext.cli.progress import progress_bar
from gdbext.cli.scanning import EXIT_CODES, add_detail_arguments, question_for, show
from gdbext.cpu.lookup import host_cpu
from gdbext.render.schema import error_object
from gdbext.scan.verdict.results import worst
from gdbext.scan.verdict.run import scan_path

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cpu_argument(parser, "the CPU to judge for, by default this machine's")
    add_gpu_argument(parser, "also judge each fat binary for this GPU")
    parser.add_argument("--deps", action="store_true", help="also scan the libraries that the files need")
    add_detail_arguments(parser)
    add_jobs_argument(parser, "use N processes")
    add_output_arguments(parser)
    parser.add_argument("paths", nargs="+", metavar="PATH")


def run(args: argparse.Namespace, console: Console) -> int:
    output, jobs = Output(args, console), chosen_jobs(args)
    question = question_for(args, chosen_cpu(args) or host_cpu())
    verdicts, unreadable = [], False
    for path in args.paths:
        try:
            with progress_bar("Scanning", in_bytes=True) as progress:
                scan = scan_path(path, question, args.deps, jobs, progress)
        except Exception as error:  # one bad input does not stop the rest
            unreadable = True
            if output.json:
                output.write_json(error_object(path, one_line(error)))
            if not output.json or args.output:
                StreamConsole(sys.stderr).write(f"gdbext: {one_line(error)}\n")
            continue
        verdicts.append(scan.verdict)
        show(scan, output, args.each)
    return EXIT_ERROR if unreadable else EXIT_CODES[worst(verdicts)]
