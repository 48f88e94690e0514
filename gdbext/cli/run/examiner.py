"""The report on a thread that the tracer holds, if a fault is why its process ends."""

import mmap
import re
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from gdbext.cli.run.tracer import LOADER_FAILURE, Ending
from gdbext.cpu.model import Cpu
from gdbext.evidence.targets.held import HeldTarget, HeldThread
from gdbext.evidence.targets.procfs import read_proc
from gdbext.render.schema import Object

__all__ = ["Inquiry", "examine"]

_GDB_SECONDS = 60


class Inquiry(NamedTuple):
    """What the user's options add."""

    gdb: str
    cpu: Cpu | None
    gpu: str | None


def examine(ending: Ending, thread: HeldThread, inquiry: Inquiry, copied: Callable[[], None]) -> Object | None:
    """`copied` is called once the process is no longer needed, which is before anything slow."""
    faulted = ending.took_sigill or (ending.signal is not None and _may_use_cuda(thread.proc_id))
    if not faulted and not (ending.status == LOADER_FAILURE and _never_started(thread)):
        return None
    with tempfile.TemporaryFile() as core:
        target = HeldTarget(thread, core)
        if target.whole and faulted:  # the loader's message is in its file, which is not copied
            target.let_go()
            copied()
        return _report_on(target, faulted, inquiry)


def _report_on(target: HeldTarget, faulted: bool, inquiry: Inquiry) -> Object | None:
    from gdbext.diagnose.explain import explain
    from gdbext.diagnose.report import Verdict
    from gdbext.evidence.code.image import Search
    from gdbext.evidence.code.program import Program
    from gdbext.evidence.collect import Collector
    from gdbext.evidence.crash import CudaRequest
    from gdbext.inputs.batch_gdb import BatchGdb
    from gdbext.render.json import to_dict

    collector = Collector(Program(target, Search()), inquiry.cpu, CudaRequest(gpu=inquiry.gpu))
    if faulted:
        target.debugger = BatchGdb(target.core_path, collector.program, inquiry.gdb, _GDB_SECONDS)
    crash = collector.crash(core_path=target.core_path) if faulted else collector.refusal()
    report = crash and explain(crash)
    return to_dict(report) if report and report.verdict is not Verdict.NO_FAULT else None


def _may_use_cuda(proc_id: int) -> bool:
    """A static runtime that found no driver leaves no library behind, but it holds the name that it looked for."""
    if re.search(r"/libcuda(rt)?[.-]", read_proc(proc_id, "maps")):
        return True
    with open(f"/proc/{proc_id}/exe", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as program:
        return program.find(b"libcuda.so") >= 0


def _never_started(thread: HeldThread) -> bool:
    """Whether the loader made the call that exits. A shell has the same code for a command that it cannot find."""
    pc = int(read_proc(thread.proc_id, "syscall").split()[-1], 16)
    loader = re.findall(r"^(\w+)-(\w+) r-x. .*/ld-(?:linux|2)[^/\n]*$", read_proc(thread.proc_id, "maps"), re.MULTILINE)
    return any(int(start, 16) <= pc < int(end, 16) for start, end in loader)
