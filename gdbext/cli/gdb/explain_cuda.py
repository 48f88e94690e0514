"""Explain a CUDA error: on the host, in a core, in cuda-gdb's device focus, or in a GPU core dump."""

import argparse
import os
from dataclasses import replace

from gdbext.cli.console import Console
from gdbext.cli.gdb.in_gdb import crash_in_session
from gdbext.cli.options import add_gpu_argument
from gdbext.cli.output import Output, add_output_arguments
from gdbext.diagnose.explain import explain
from gdbext.diagnose.report import Verdict
from gdbext.errors import InputError
from gdbext.evidence.crash import Crash
from gdbext.evidence.targets.session import Session
from gdbext.render.report import report_document

__all__ = ["add_arguments", "run"]

_NOTHING_FOUND = "No CUDA error explains this stop. To see each call that fails, run it again after `catch-cuda-error`."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gpu_argument(parser)
    add_output_arguments(parser)
    parser.add_argument("dump", nargs="?", metavar="DUMP", help="a GPU core dump, which plain gdb cannot open")


def run(args: argparse.Namespace, console: Console, session: Session) -> int:
    output = Output(args, console)
    with output.errors_recorded(args.dump or session.input_name()):
        crash = _from_dump(args.dump, session) if args.dump else crash_in_session(session, args, about_cuda=True)
        report = explain(crash)
    if report.verdict is Verdict.NO_FAULT and crash.cuda is None:
        report = replace(report, summary=_NOTHING_FOUND)
    output.emit(report, report_document(report))
    return report.exit_code


def _from_dump(path: str, session: Session) -> Crash:
    from gdbext.evidence.cuda.dump import crash_from_dump, is_gpu_dump

    path = os.path.expanduser(path)
    if not is_gpu_dump(path):
        raise InputError(f"{path} is not a GPU core dump", "Open a host's core with `core-file`, then `explain-cuda`.")
    return crash_from_dump(path, session)
