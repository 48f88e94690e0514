"""Say what instructions need.

Each HEX is one instruction, in memory order: 62f17f287f8718000000, "c5 f9 ef c0", "0xc5, 0xf9, 0xef, 0xc0".
Bare pairs of digits belong together, so the quotes may be left out. `-` reads one instruction a line."""

import argparse
import re
import sys
from collections.abc import Iterator

from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.failure import EXIT_ERROR, one_line
from gdbext.cli.options import add_cpu_argument, chosen_cpu
from gdbext.cli.output import Output, add_output_arguments
from gdbext.diagnose.explain import judge
from gdbext.errors import InputError
from gdbext.evidence.hexbytes import parse_hex
from gdbext.isa import ARCHITECTURES, architecture
from gdbext.render.json import error_json
from gdbext.render.report import decoded_document

__all__ = ["add_arguments", "run"]

_ONE_BYTE = re.compile(r"<?(0x)?[0-9a-f]{1,2}>?,?", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", default="x86_64", metavar="ARCH", help=f"{', '.join(ARCHITECTURES)}; default x86_64")
    parser.add_argument("--syntax", choices=("att", "intel"), default="att", help="for x86; default att")
    add_cpu_argument(parser, "mark what this CPU lacks")
    add_output_arguments(parser)
    parser.add_argument("instructions", nargs="+", metavar="HEX")


def run(args: argparse.Namespace, console: Console) -> int:
    isa = architecture(args.arch)
    cpu = chosen_cpu(args, args.arch)
    output = Output(args, console, one_line_each=True)
    status = 0
    for text in _instructions(args.instructions):
        try:
            decoded = judge(isa.decode(parse_hex(text), None, args.syntax), args.arch, cpu)
        except InputError as error:
            status = EXIT_ERROR
            if output.json:
                output.write(error_json(text, one_line(error)))
            elif "-" in args.instructions:  # each line has its answer
                output.write(f"error: {one_line(error)}\n")
            else:
                StreamConsole(sys.stderr).write(f"gdbext: {one_line(error)}\n")
        else:
            output.emit(decoded, decoded_document(decoded))
    return status


def _instructions(arguments: list[str]) -> Iterator[str]:
    if all(map(_ONE_BYTE.fullmatch, arguments)):
        arguments = [" ".join(arguments)]
    for argument in arguments:
        if argument == "-":
            yield from (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
        else:
            yield argument
