"""Check that gdbext works in your gdb, and whether crashes leave cores.

Changes nothing. Exits with 0 if gdbext works, else 1.
"""

import argparse
import dataclasses
import json

from gdbext import __version__
from gdbext.cli.console import Console
from gdbext.cli.debugger import add_gdb_argument
from gdbext.cli.setup.checks import run_checks
from gdbext.cli.setup.setup_command import EXIT_NOT_FINE
from gdbext.render.safe import printable
from gdbext.render.schema import SCHEMA

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gdb_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace, console: Console) -> int:
    checks = []
    for check in run_checks(args.gdb):
        checks.append(check)
        if not args.json:
            console.write(f"{check.status:<7} {check.name:<9} {printable(check.detail)}\n")
    fine = all(check.status != "failed" for check in checks)
    if args.json:
        rows = [dataclasses.asdict(check) for check in checks]
        console.write(json.dumps({"schema": SCHEMA, "version": __version__, "ok": fine, "checks": rows}) + "\n")
    return 0 if fine else EXIT_NOT_FINE
