"""GPU core dumps, read without cuda-gdb."""

from gdbext.cuda.dump_file import DumpFile, has_dump_header, opened
from gdbext.errors import InputError
from gdbext.evidence.crash import Crash
from gdbext.evidence.target import Debugger

__all__ = ["crash_from_dump", "is_gpu_dump"]


def is_gpu_dump(path: str) -> bool:
    """A file that cannot be read is an `InputError`."""
    with opened(path) as read:
        return has_dump_header(read)


def crash_from_dump(path: str, debugger: Debugger | None = None) -> Crash:
    from gdbext.evidence.cuda.dump_stop import crash_in_dump

    with opened(path) as read:
        if not has_dump_header(read):
            raise InputError(f"{path} is not a GPU core dump", "Check that it is the file you meant.")
        return crash_in_dump(DumpFile(read), path, debugger or Debugger())
