"""What `go version -m` prints. The layout is that of Go's `debug/buildinfo`, from Go 1.18 on."""

import re

from gdbext.elf.cursor import Cursor
from gdbext.elf.file import ElfFile

__all__ = ["go_build_info"]

_MAGIC = b"\xff Go buildinf:"
_FLAGS_AT, _INLINE_STRINGS = 15, 2
_HEADER_BYTES = 32
_MAX_BYTES = 1 << 20


def go_build_info(elf: ElfFile) -> tuple[str | None, list[str]] | None:
    """The version of Go, and the settings as `NAME=VALUE`."""
    section = elf.section(".go.buildinfo")
    data = elf.read_at(section.offset, min(section.size, _MAX_BYTES)) if section else b""
    if not data.startswith(_MAGIC) or len(data) <= _HEADER_BYTES or not data[_FLAGS_AT] & _INLINE_STRINGS:
        return None
    cursor = Cursor(data, _HEADER_BYTES, elf.header.order)
    try:
        version, modules = (cursor.take(cursor.leb()).decode(errors="replace") for _ in range(2))
    except ValueError:
        return None
    number = re.search(r"go(\d[\w.]{0,20})", version)
    return number[1] if number else None, re.findall(r"^build\t(\S+)$", modules, re.MULTILINE)
