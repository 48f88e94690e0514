"""Opens files whose names may come from a core or from pasted text: regular files only, and only to read."""

import errno
import mmap
import os
import stat
from typing import BinaryIO

from gdbext.errors import InputError

__all__ = ["Data", "map_file", "open_regular"]

Data = bytes | mmap.mmap


def open_regular(path: str) -> BinaryIO:
    try:
        # Looked at first, because merely opening a device or a FIFO can block or have effects.
        if stat.S_ISREG(os.stat(path).st_mode):
            file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return file
            file.close()
    except OSError as error:
        loops = error.errno == errno.ELOOP
        step = "Give the path of the file itself." if loops else "Check the path and its permissions."
        raise InputError(f"cannot read {path}: {error.strerror}", step) from None
    except ValueError:  # a NUL in the name
        pass
    raise InputError(f"{path} is not a regular file", "Give the path of a file.")


def map_file(path: str) -> Data:
    with open_regular(path) as file:
        try:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except ValueError:  # an empty file, or one of /proc's
            return b""
        except OSError as error:
            raise InputError(f"cannot map {path}: {error.strerror}", "Copy it to a local disk.") from None
