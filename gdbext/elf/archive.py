"""Static archives, as GNU and BSD `ar` write them (<ar.h>)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.elf.mapped import Data

__all__ = ["ARCHIVE_MAGIC", "THIN_ARCHIVE_MAGIC", "Member", "members"]

ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER = struct.Struct("16s32x10s2x")  # the name, and the size in decimal
_LONGEST_NAME = 4096


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    """As its header says: in a damaged archive the file ends sooner."""


def members(archive: Data) -> Iterator[Member]:
    """Without the index and the table of long names. A header that cannot be read gives a member that is too long."""
    at, names = len(ARCHIVE_MAGIC), 0
    while at < len(archive) and archive[at : at + 2] != b"\n":
        name, digits = _HEADER.unpack(archive[at : at + _HEADER.size].ljust(_HEADER.size))
        if not digits.strip().isdigit():
            yield Member("", at, len(archive))
            return
        at, size, name = at + _HEADER.size, int(digits), name.rstrip()
        own = int(name[3:]) if name.startswith(b"#1/") and name[3:].isdigit() else 0
        if name == b"//":
            names = at
        elif own:
            name = archive[at : at + min(own, _LONGEST_NAME)].rstrip(b"\0")
        elif name[:1] == b"/" and name[1:].isdigit():
            name = archive[names + int(name[1:]) : names + int(name[1:]) + _LONGEST_NAME].partition(b"\n")[0]
        if name not in (b"/", b"//", b"/SYM64/") or at + size > len(archive):
            yield Member(name.rstrip(b"/").decode(errors="surrogateescape"), at + own, max(0, size - own))
        at += size + size % 2
