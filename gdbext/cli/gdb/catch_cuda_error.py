"""Stop at each CUDA call that fails, before the program aborts.

It calls into the program: on drivers from CUDA 12.9 on, the program registers
a callback with the driver's log, so that successful calls cost nothing."""

import argparse
from typing import Any

from gdbext.cli.console import Console
from gdbext.cuda.errors import error_for
from gdbext.errors import UsageError
from gdbext.evidence.code.demangle import demangle
from gdbext.evidence.targets.session import Session
from gdbext.evidence.targets.target import Origin
from gdbext.render.safe import printable

__all__ = ["add_arguments", "answer", "result", "run"]

_LAUNCHES_SHOWN = 5
_LONGEST_NAME = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launches", type=int, default=0, metavar="N", help="remember the last N kernels launched")
    parser.add_argument("--by-name", action="store_true", help="use breakpoints, and call nothing in the program")
    parser.add_argument("state", nargs="?", choices=("on", "off"), default="on", help="off turns it off")


def run(args: argparse.Namespace, console: Console, session: Session) -> int:
    if args.launches < 0:
        raise UsageError(f"--launches {args.launches} is not a count", "Give one such as `--launches 5`.")
    if args.state == "off":
        console.write("No longer stopping at CUDA errors.\n")
        return 0
    launches = f", and remembering the last {args.launches} kernels launched" if args.launches else ""
    when = "After `run`, stopping" if session.origin is Origin.CORE else "Stopping"
    console.write(f"{when} at each CUDA call that fails{launches}.\n")
    return 0


def result(args: argparse.Namespace) -> dict[str, object]:
    on = args.state == "on"
    return {"on": on, "launches": args.launches if on else 0, "by_name": args.by_name}


def answer(hello: dict[str, Any], console: Console, session: Session) -> None:
    """Prints the failed call and the last kernels launched, when gdb stops at a CUDA error."""
    caught = hello["caught"]
    error, call = error_for(caught["code"]), caught["call"]
    name = error.runtime_name if call.lstrip("_").startswith("cuda") else error.driver_name
    blame = ", but an earlier kernel is at fault" if error.sticky else ""
    lines = [f"{call} failed with {error.code} ({name or error.name}){blame}. `explain-cuda` has more."]
    if launches := caught["launches"]:
        shown = ["..."] * (len(launches) > _LAUNCHES_SHOWN) + [*map(_kernel, launches[-_LAUNCHES_SHOWN:])]
        lines.append(f"{'Suspects' if error.sticky else 'Last launches'}, oldest first: {'; '.join(shown)}")
    console.write("".join(f"{printable(line)}\n" for line in lines))


def _kernel(symbol: str) -> str:
    name = demangle(symbol) if symbol.startswith("_Z") else symbol
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."
