"""What the commands that run in gdb share."""

import argparse
from typing import Any

from gdbext.cli.options import chosen_cpu, chosen_gpu
from gdbext.elf.debug_file import Finder
from gdbext.errors import InputError, UsageError
from gdbext.evidence.code.image import Search
from gdbext.evidence.code.program import Program
from gdbext.evidence.collect import Collector
from gdbext.evidence.crash import Crash, CudaRequest
from gdbext.evidence.targets.session import Session
from gdbext.evidence.targets.target import Origin

__all__ = ["collector_for", "crash_in_session", "readable_address"]


def collector_for(session: Session, args: argparse.Namespace, about_cuda: bool = False) -> Collector:
    target = session.target()
    finder = Finder([session.sysroot] if session.sysroot else [])
    program = Program(target, Search(None, finder, tuple(session.library_folders)), session.syntax)
    caught: dict[str, Any] = session.channel.try_ask("cuda_catch") or {}
    cuda = CudaRequest(
        about_cuda, chosen_gpu(args), caught.get("code"), caught.get("call"), tuple(caught.get("launches", ()))
    )
    return Collector(program, None if about_cuda else chosen_cpu(args, target.machine.name), cuda)


def crash_in_session(session: Session, args: argparse.Namespace, about_cuda: bool = False) -> Crash:
    """What gdb has stopped on, on the host or on the GPU."""
    if session.state["on_gpu"]:
        from gdbext.evidence.cuda.focus import Focus

        return Focus(session).crash()
    if session.origin is Origin.FILE and about_cuda:
        raise UsageError("there is no process and no core", "Give `catch-cuda-error`, then `run`; or open a core.")
    if session.origin is Origin.FILE:
        raise UsageError(
            "there is no process and no core", "`run` the program until it crashes, or open a core with `core-file`."
        )
    return collector_for(session, args, about_cuda).crash()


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
