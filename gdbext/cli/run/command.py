"""Run a command as usual, and explain on stderr any "Illegal instruction" or CUDA abort in it or its children.

Exit code: the command's own, or 128+N after signal N."""

import argparse
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.debugger import add_gdb_argument, find_debugger
from gdbext.cli.options import add_cpu_argument, add_gpu_argument, chosen_cpu, chosen_gpu
from gdbext.cli.output import Output, add_output_arguments
from gdbext.cli.run.process import Command
from gdbext.cli.run.watcher import Watcher
from gdbext.errors import UsageError
from gdbext.render.safe import printable

if TYPE_CHECKING:
    from gdbext.cpu.model import Cpu

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--cpu CPU] [--gpu sm_NN] [--json | --markdown] [-o FILE] [--gdb PROGRAM] -- COMMAND..."
    add_cpu_argument(parser)
    add_gpu_argument(parser)
    add_output_arguments(parser)
    add_gdb_argument(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="a program and its arguments")


def run(args: argparse.Namespace, console: Console) -> int:
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise UsageError("there is no command to run", "Give one: `gdbext run -- python app.py`.")
    stderr = StreamConsole(sys.stderr)
    output = Output(args, stderr)
    _check_writable(args.output)
    cpu = chosen_cpu(args)  # reject a bad --cpu now, not when the command crashes
    debugger = find_debugger(args.gdb)
    command = Command(words)
    watcher = Watcher(debugger, command.pid, _report_options(args, stderr))
    _redirect_to_null(0, *([] if args.output else [1]))  # with -o, keep stdout: FILE may be /dev/stdout
    relay = threading.Thread(target=_relay, args=(watcher, output, stderr, cpu), daemon=True)
    relay.start()
    command.start()
    status = command.wait()
    watcher.command_ended()
    relay.join()
    return status


def _check_writable(name: str | None) -> None:
    if name:
        path = os.path.abspath(os.path.expanduser(name))
        place = path if os.path.exists(path) else os.path.dirname(path) + os.sep
        if os.path.isdir(path) or not os.access(place, os.W_OK):
            raise UsageError(f"cannot write to {name}", "Give -o another path.")


def _report_options(args: argparse.Namespace, stderr: Console) -> dict[str, object]:
    colour, width = (False, 0) if args.output else (bool(stderr.colour), stderr.width)
    formats = {"json": args.json, "markdown": args.markdown}
    return {"cpu": args.cpu, "gpu": chosen_gpu(args), "terminal": colour, "style": colour, "width": width, **formats}


def _redirect_to_null(*descriptors: int) -> None:
    """Drops our copies of the command's streams, so that a pipe's other end sees it close when the command does."""
    with open(os.devnull, "r+b") as nothing:
        for descriptor in descriptors:
            if os.get_inheritable(descriptor):  # else it was closed at start-up, and Python has reused the number
                os.dup2(nothing.fileno(), descriptor)


def _relay(watcher: Watcher, output: Output, stderr: Console, cpu: "Cpu | None") -> None:
    for message in watcher.messages():
        with suppress(OSError):  # stderr may be a closed pipe
            if "notice" in message:
                stderr.write(f"gdbext: {printable(message['notice'])}\n")
                continue
            try:
                if "report" in message:
                    output.write(message["report"])
                else:
                    _explain_refusal(message["unstarted"], output, cpu)
            except UsageError as error:
                stderr.write(f"gdbext: {printable(str(error))}\n{message.get('report', '')}")


def _explain_refusal(program: str, output: Output, cpu: "Cpu | None") -> None:
    from gdbext.cli.run.refusal import refusal_of
    from gdbext.render.report import report_document

    if report := refusal_of(program, cpu):
        output.emit(report, report_document(report))
