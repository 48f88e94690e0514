"""The exceptions that a GPU raises, and the error that the host then gets."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gdbext.cuda.errors import CudaError, error_for

__all__ = ["DeviceException", "exception_for", "exception_in", "exceptions"]

# How the kernel log words them, after "Xid 13, Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): ".
_XID_13 = re.compile(r"Warp Exception on \([^)\n]*\): *([A-Za-z ]+)")
_XID_WORDS = {"out of range address": 5, "misaligned address": 6, "illegal instruction": 4, "invalid address space": 7}


@dataclass(frozen=True)
class DeviceException:
    code: int
    name: str
    error_code: int | None = None

    @property
    def error(self) -> CudaError | None:
        return None if self.error_code is None else error_for(self.error_code)


@cache
def exceptions() -> tuple[DeviceException, ...]:
    lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines if line[:1].isdigit())
    return tuple(DeviceException(int(code), name, *map(int, error)) for code, name, *error in rows)


def exception_for(code: int) -> DeviceException | None:
    """None for 0, which is no exception."""
    unknown = DeviceException(code, f"Device Unknown Exception ({code})") if code else None
    return next((exception for exception in exceptions() if exception.code == code), unknown)


def exception_in(text: str) -> DeviceException | None:
    """The first that cuda-gdb's output or the kernel's log names. Their numbers are not those of `code`."""
    lowered = text.lower()
    found = [(lowered.find(exception.name.lower()), exception.code) for exception in exceptions()]
    for match in _XID_13.finditer(text):
        found += [(match.start(), code) for words, code in _XID_WORDS.items() if match[1].lower().startswith(words)]
    return exception_for(min((place for place in found if place[0] >= 0), default=(0, 0))[1])
