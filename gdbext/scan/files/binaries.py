"""The files to scan, classified by their magic numbers."""

import re
from dataclasses import dataclass, field

from gdbext.cuda.fatbin import FATBIN_MAGIC
from gdbext.elf.archive import ARCHIVE_MAGIC
from gdbext.elf.headers import ET_CORE, MAGIC, header_in
from gdbext.elf.mapped import Data, map_file
from gdbext.errors import InputError

__all__ = ["HEAD_BYTES", "Binaries", "Source"]

HEAD_BYTES = 64
_LIBRARY_NAME = re.compile(r".*\.so(?:\.\d+)*")
_OTHER_SYSTEMS = re.compile(r".*\.(?:dylib|dll|pyd|exe)", re.IGNORECASE)
_OTHER_MAGIC = (b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")


@dataclass(frozen=True)
class Source:
    name: str
    """The path that reports show."""
    path: str
    size: int
    member: str | None = None
    """Its name within the wheel at `path`."""

    def read(self) -> Data:
        return map_file(self.path)


@dataclass
class Binaries:
    sources: list[Source] = field(default_factory=list)
    scripts: list[Source] = field(default_factory=list)
    """Python source files. One of them may pick, at import time, among several builds of a binary."""
    failed: list[tuple[str, InputError]] = field(default_factory=list)
    """The paths that may hold code but could not be read, each with the cause."""
    notes: list[str] = field(default_factory=list)
    foreign: int = 0
    """How many files hold code for another operating system."""

    def sort(self, source: Source, head: bytes) -> None:
        header = header_in(head)
        if head.startswith((MAGIC, FATBIN_MAGIC)) or (
            head.startswith(ARCHIVE_MAGIC) and source.name.endswith((".a", ".rlib"))
        ):
            self.sources += [source] * (header is None or header.type != ET_CORE)
        elif head.startswith(_OTHER_MAGIC):
            self.foreign += bool(_OTHER_SYSTEMS.fullmatch(source.name) or _LIBRARY_NAME.fullmatch(source.name))
        elif _LIBRARY_NAME.fullmatch(source.name) and b"\0" in head:  # a .so without NULs may be a linker script
            self.failed.append(
                (source.name, InputError(f"{source.name} is damaged: it has no ELF header", "Get a fresh copy."))
            )
