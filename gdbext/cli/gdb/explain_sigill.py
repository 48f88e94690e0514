"""Explain an "Illegal instruction" crash, live or in a core dump. Sets $gdbext_status."""

import argparse

from gdbext.cli.console import Console
from gdbext.cli.gdb.in_gdb import collector_for, crash_in_session, readable_address
from gdbext.cli.options import add_cpu_argument
from gdbext.cli.output import Output, add_output_arguments
from gdbext.diagnose.explain import explain
from gdbext.errors import UsageError
from gdbext.evidence.targets.session import Session
from gdbext.render.report import report_document

__all__ = ["add_arguments", "run"]

_DEVICE_FOCUS = "m68k"  # the architecture that cuda-gdb reports while its focus is on the GPU


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cpu_argument(parser)
    add_output_arguments(parser)
    parser.add_argument("address", nargs="*", metavar="ADDRESS", help="judge the instruction there, not the fault")


def run(args: argparse.Namespace, console: Console, session: Session) -> int:
    output = Output(args, console)
    with output.errors_recorded(session.input_name()):
        if args.address and session.state["architecture"] == _DEVICE_FOCUS and session.state["on_gpu"]:
            raise UsageError("ADDRESS is for the host's code", "Leave it out, or select a host thread with `thread`.")
        if args.address:
            collector = collector_for(session, args)
            crash = collector.at(readable_address(collector, session.address_of(" ".join(args.address))))
        else:
            crash = crash_in_session(session, args)
        report = explain(crash)
    output.emit(report, report_document(report))
    return report.exit_code
