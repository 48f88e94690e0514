"""The exceptions that a GPU raises, and the error that the host then gets."""

from dataclasses import dataclass
from functools import cache

from gdbext.cuda.errors import CudaError, error_for
from gdbext.tables import read_table

__all__ = ["DeviceException", "exception_for", "exceptions"]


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
    rows = read_table(__file__, "exceptions.tsv")
    return tuple(DeviceException(int(r["code"]), r["name"], int(r["error"]) if r["error"] else None) for r in rows)


def exception_for(code: int) -> DeviceException | None:
    """None for 0, which is no exception."""
    unknown = DeviceException(code, f"Device Unknown Exception ({code})") if code else None
    return next((exception for exception in exceptions() if exception.code == code), unknown)
