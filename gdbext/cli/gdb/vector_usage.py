"""Show the vector registers and CPU extensions that a function uses."""

import argparse
from dataclasses import replace

from gdbext.cli.console import Console
from gdbext.cli.gdb.in_gdb import collector_for, readable_address
from gdbext.cli.options import add_cpu_argument
from gdbext.cli.output import Output, add_output_arguments
from gdbext.errors import InputError, UsageError
from gdbext.evidence.collect import Collector
from gdbext.evidence.fault import Delivery
from gdbext.evidence.targets.session import Session
from gdbext.evidence.targets.target import Origin
from gdbext.render.usage import usage_document
from gdbext.usage.function import VectorUsage, vector_usage

__all__ = ["add_arguments", "run"]

_FAULTS = (Delivery.FAULT, Delivery.UNRECORDED, Delivery.HANDLER)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--values", action="store_true", help="also show what the registers hold")
    add_cpu_argument(parser, "mark what this CPU lacks")
    add_output_arguments(parser)
    parser.add_argument(
        "place", nargs="*", metavar="FUNCTION|ADDRESS", help="by default the faulting function, else the selected one"
    )


def run(args: argparse.Namespace, console: Console, session: Session) -> int:
    output = Output(args, console)
    with output.errors_recorded(session.input_name()):
        usage = (session.state["on_gpu"] and _on_gpu(args, session)) or _on_host(args, session)
    output.emit(usage, usage_document(usage))
    return 0


def _on_gpu(args: argparse.Namespace, session: Session) -> VectorUsage | None:
    from gdbext.evidence.cuda.focus import Focus

    focus = Focus(session)
    address = session.address_of(" ".join(args.place)) if args.place else focus.error_pc or session.selected_pc()
    function = focus.function_at(address) if address else None
    usage = vector_usage(function, "cuda", None) if function else None
    return replace(usage, values=focus.values(list(usage.registers))) if usage and args.values else usage


def _on_host(args: argparse.Namespace, session: Session) -> VectorUsage:
    collector = collector_for(session, args)
    fault = collector.fault
    faulted = fault is not None and fault.delivery in _FAULTS
    if args.place:
        address: int | None = session.address_of(" ".join(args.place))
    else:
        address = fault.pc if fault and faulted else session.selected_pc()
    if address is None:
        raise UsageError("there is no frame to look at", "Name a function or an address: `vector-usage main`.")
    usage = _usage_at(collector, readable_address(collector, address))
    if args.values:
        if session.origin is Origin.FILE:
            raise UsageError("there is no process, so registers hold nothing", "Leave out --values, or `run` it.")
        names = list(usage.registers)
        # Show the registers as they were at the fault or, with no fault, in the selected thread's innermost frame.
        values = collector.vector_registers(names, None if faulted else session.state["selected_thread"])
        usage = replace(usage, values={name: values.get(name) for name in names})
    return usage


def _usage_at(collector: Collector, address: int) -> VectorUsage:
    program = collector.program
    function = program.function_at(address)
    if function is None or not program.is_code(address):
        raise InputError(f"there is no code at {address:#x}", "Give a function's name, or an address within one.")
    usage = vector_usage(function, program.target.machine.name, collector.cpu)
    if program.code(address, 1)[1] != "unverified-file":
        return usage
    warning = "Unverified: the core has no build-id for this file, so the one on disk may be another build."
    return replace(usage, warnings=(*usage.warnings, warning))
