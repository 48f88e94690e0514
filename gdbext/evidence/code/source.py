"""Source files that are at hand, and what they show of whose code a binary holds."""

import os
import re
from enum import Enum, auto
from functools import lru_cache
from itertools import islice

from gdbext.elf.debug_file import USUAL_PLACES, Finder, dwarf_holder
from gdbext.elf.dwarf.calls import compiled_from, statement_at
from gdbext.elf.dwarf.units import first_unit
from gdbext.elf.file import ElfFile
from gdbext.elf.mapped import open_regular
from gdbext.elf.symbols import symbol_tables
from gdbext.errors import InputError
from gdbext.evidence.code.provenance import Provenance, provenance
from gdbext.evidence.packages.metadata import ancestors, names_in

__all__ = ["Authorship", "authorship_of", "is_users_source", "source_text"]

# The path comes from an untrusted binary and the report may be pasted in public, so only source files are read.
_SOURCE_ENDINGS = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".rs", ".go", ".zig", ".swift", ".s", ".S")
_MAX_FILE_BYTES = 16 << 20
_LONGEST_LINE = 120


class Authorship(Enum):
    """Whether the user can build some code again."""

    OWN = auto()
    """Their own build compiled it, from source that is here."""
    LINKED_IN = auto()
    """The file is theirs, but this code came from a static library or an object file, of which nothing is known."""
    PERHAPS = auto()
    """The file is here, and has its symbols."""
    FOREIGN = auto()


def is_users_source(
    path: str, unit: str | None = None, program: ElfFile | None = None, finder: Finder = USUAL_PLACES
) -> bool:
    """A prebuilt library names its builder's paths, which look like anyone's but are not on this machine.

    Where the source of the program's `main` is absent too, as on a server, what shared its tree is the user's.
    `unit` is the file that was compiled.
    """
    if provenance(path) is not Provenance.USER:
        return False
    if os.path.isfile(path):
        # A unity build compiles a file in its own folder, which includes the user's.
        return not (
            unit and not re.search(r"(?<![a-z])unity", os.path.basename(unit)) and _has_its_own_licence(path, unit)
        )
    main = _main_source(program, finder) if program else None
    if main is None or os.path.isfile(main) or provenance(main) is not Provenance.USER:
        return False
    tree = main.split("/")[:-1][: 3 if os.path.isabs(main) else 1]  # as /home/NAME, or the first of a relative path
    return path.split("/")[:-1][: len(tree) or 1] == tree


def authorship_of(elf: ElfFile, address: int, finder: Finder = USUAL_PLACES) -> Authorship:
    """At a link-time address. The unit decides, not the line: a template has the flags of the file that used it."""
    holder = dwarf_holder(elf, finder)
    unit = compiled_from(holder, address, finder) if holder else None
    if unit and _built_here(unit.source):
        return Authorship.OWN
    if _built_here(_main_source(elf, finder)):
        # Cargo and Go compile every dependency with the program's options. Other code was linked in ready-made.
        return Authorship.OWN if unit and unit.language in ("go", "rust") else Authorship.LINKED_IN
    return Authorship.PERHAPS if elf.section(".symtab") else Authorship.FOREIGN


def _has_its_own_licence(header: str, unit: str) -> bool:
    """A library of headers may be unpacked anywhere, but it comes with a licence that does not cover the unit."""
    folders = set(ancestors(os.path.realpath(header), "/")) - set(ancestors(os.path.realpath(unit), "/"))
    return any(name.startswith(("LICENSE", "LICENCE", "COPYING")) for folder in folders for name in names_in(folder))


def _built_here(source: str | None) -> bool:
    return bool(source and provenance(source) in (Provenance.USER, Provenance.VENDORED) and os.path.isfile(source))


@lru_cache(maxsize=8)
def _main_source(elf: ElfFile, finder: Finder) -> str | None:
    """The source of `main`, or of a Rust binary's own crate."""
    holder = dwarf_holder(elf, finder)
    if holder is None:
        return None
    first = first_unit(holder, finder)
    if first and first.language == "rust":  # rustc links that crate first, and writes `main` itself
        return first.source
    for table in symbol_tables(holder)[:1]:
        if first and first.language == "go" and (main := table.named("main.main")):
            line = statement_at(holder, main.address, finder)
            return line.file if line else None
        if (main := table.named("main")) and (unit := compiled_from(holder, main.address, finder)):
            return unit.source
    return None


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
