"""Source files that are at hand."""

import os
from itertools import islice

from gdbext.elf.debug_file import dwarf_holder
from gdbext.elf.dwarf import source_line_at
from gdbext.elf.file import ElfFile
from gdbext.elf.mapped import open_regular
from gdbext.errors import InputError
from gdbext.evidence.code.provenance import Provenance, provenance

__all__ = ["has_source", "source_text"]

# The path comes from an untrusted binary and the report may be pasted in public, so only source files are read.
_SOURCE_ENDINGS = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".rs", ".go", ".zig", ".swift", ".s", ".S")
_MAX_FILE_BYTES = 16 << 20
_LONGEST_LINE = 120


def has_source(elf: ElfFile, address: int, sysroot: str = "") -> bool | None:
    """Whether the code at a link-time address is the user's own, with its source here. None: it is unstripped."""
    holder = dwarf_holder(elf, sysroot)
    line = source_line_at(holder, address) if holder else None
    if line and provenance(line[0]) is Provenance.USER and os.path.isfile(line[0]):
        return True
    return None if elf.section(".symtab") else False


def source_text(path: str, line: int, binary: str) -> str | None:
    """None if the file is not here, or was changed after `binary` was built from it."""
    try:
        if not os.path.realpath(path).endswith(_SOURCE_ENDINGS):
            return None
        with open_regular(path) as file:
            status = os.fstat(file.fileno())
            if status.st_size > _MAX_FILE_BYTES or status.st_mtime > os.stat(binary).st_mtime:
                return None
            text = next(islice(file, line - 1, None), b"")
    except (InputError, OSError, ValueError):
        return None
    return " ".join(text.decode(errors="replace").split())[:_LONGEST_LINE] or None
