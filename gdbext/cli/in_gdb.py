"""What the commands that run in gdb share."""

import argparse

from gdbext.cli.options import chosen_cpu
from gdbext.errors import InputError
from gdbext.evidence.collect import Collector
from gdbext.evidence.image import Search
from gdbext.evidence.program import Program
from gdbext.evidence.session import Session

__all__ = ["collector_for", "readable_address"]


def collector_for(session: Session, args: argparse.Namespace) -> Collector:
    target = session.target()
    program = Program(target, Search(None, session.sysroot, tuple(session.library_folders)), session.syntax)
    return Collector(program, chosen_cpu(args, target.machine.name))


def readable_address(collector: Collector, address: int) -> int:
    program = collector.program
    if program.code(address, 1)[0]:
        return address
    image = program.image_at(address)
    if image and image.problem:
        build = f" with build-id {image.build_id}" if image.build_id else ""
        raise InputError(
            f"the code at {address:#x} is in {image.module.path}, which is {image.problem.state}",
            f"Get the file{build}, and name its folder with `set sysroot` and `set solib-search-path`.",
        )
    raise InputError(f"cannot read memory at {address:#x}", "`info files` lists the addresses that hold code.")
