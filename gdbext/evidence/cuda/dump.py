"""A GPU core dump, without cuda-gdb. Every `gdbext explain` imports this module, so the rest waits until needed."""

from gdbext.cuda.dump_file import DumpFile, has_dump_header, opened
from gdbext.errors import InputError
from gdbext.evidence.crash import Crash
from gdbext.evidence.targets.target import Debugger, Origin

__all__ = ["crash_from_dump", "is_gpu_dump"]


def is_gpu_dump(path: str) -> bool:
    with opened(path) as read:
        return has_dump_header(read)


def crash_from_dump(path: str, debugger: Debugger | None = None) -> Crash:
    from gdbext.evidence.cuda.device import crash_from_stop
    from gdbext.evidence.cuda.dump_stop import stop_in

    with opened(path) as read:
        stop = stop_in(DumpFile(read), debugger)
    if stop is None:
        raise InputError(
            f"the GPU dump {path} is cut short or damaged, and no exception can be read from it",
            "Make another, with room on the disk, and let the process finish writing it.",
        )
    return crash_from_stop(stop, path, Origin.CORE, "gpu-dump")
