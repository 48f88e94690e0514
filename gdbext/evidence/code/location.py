"""Where a report says that an instruction is."""

from dataclasses import dataclass

from gdbext.isa.instruction import Address
from gdbext.records import Record

__all__ = ["InlinedFrame", "Location"]


@dataclass(frozen=True, repr=False, eq=False)
class InlinedFrame(Record):
    """One of the functions at an address, and the line that it has reached."""

    function: str | None = None
    source_file: str | None = None
    source_line: int | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Location(Record):
    """Where an address is: its file, function, source line and package."""

    address: Address | None = None
    file: str | None = None
    offset: Address | None = None
    """The byte offset in `file`."""
    file_address: Address | None = None
    """The link-time address, which objdump and addr2line take."""
    build_id: str | None = None
    function: str | None = None
    function_offset: Address | None = None
    source_file: str | None = None
    source_line: int | None = None
    source_text: str | None = None
    package: str | None = None
    loading: bool | None = None
    """Whether the dynamic loader was running a library's initialisers. It takes a backtrace to know."""
    generated: bool = False
    """The code is in memory that no file backs, as a JIT compiler's is."""
    inlined: tuple[InlinedFrame, ...] | None = None
    """The frames at the address, innermost first, out to the function that holds it."""
    package_manager: str | None = None
    """That of `package`: `pip`, `conda`, `npm`, `dpkg`, `rpm`, `apk`, `r`, `cargo` or `go`."""
