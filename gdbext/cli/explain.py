"""Explain the crash in each core dump, without gdb.

Exit code: 0 a fault was found, 1 no fault, 2 an input could not be read."""

import argparse
import sys

from gdbext import api
from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.failure import EXIT_ERROR, one_line
from gdbext.cli.options import add_cpu_argument, add_gpu_argument, chosen_cpu, chosen_gpu
from gdbext.cli.output import Output, add_output_arguments
from gdbext.render.document import Code, Paragraph
from gdbext.render.json import error_json
from gdbext.render.report import report_document

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cpu_argument(parser)
    add_gpu_argument(parser)
    parser.add_argument("--exe", metavar="FILE", help="the program that crashed, if it is not where the core says")
    parser.add_argument("--sysroot", metavar="DIR", help="the root of the machine or container that the core came from")
    add_output_arguments(parser)
    parser.add_argument("inputs", nargs="+", metavar="CORE")


def run(args: argparse.Namespace, console: Console) -> int:
    output = Output(args, console)
    cpu, gpu = chosen_cpu(args), chosen_gpu(args)
    codes = set()
    for source in args.inputs:
        try:
            report = api.explain(source, cpu=cpu, gpu=gpu, exe=args.exe, sysroot=args.sysroot)
        except Exception as error:  # one bad input does not stop the rest
            codes.add(EXIT_ERROR)
            if output.json:
                output.write(error_json(source, one_line(error)))
            if not output.json or args.output:
                StreamConsole(sys.stderr).write(f"gdbext: {one_line(error)}\n")
            continue
        title = [Paragraph([Code(source), ":"])] if len(args.inputs) > 1 else []
        output.emit(report, [*title, *report_document(report)])
        codes.add(report.exit_code)
    return EXIT_ERROR if EXIT_ERROR in codes else min(codes)
