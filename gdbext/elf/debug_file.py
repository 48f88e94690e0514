"""Finds the file that holds a binary's debugging information."""

import os
from functools import lru_cache

from gdbext.elf.file import ElfFile
from gdbext.errors import InputError

__all__ = ["debug_file", "dwarf_holder"]


def dwarf_holder(elf: ElfFile, sysroot: str = "") -> ElfFile | None:
    return elf if elf.section(".debug_info") else debug_file(elf, sysroot)


@lru_cache(maxsize=16)
def debug_file(elf: ElfFile, sysroot: str = "") -> ElfFile | None:
    """The separate debug file, where distributions install it. Only its build-id can show that it belongs."""
    if not elf.build_id or not elf.build_id.isalnum():
        return None
    paths = [f"{sysroot}/usr/lib/debug/.build-id/{elf.build_id[:2]}/{elf.build_id[2:]}.debug"]
    if link := elf.section(".gnu_debuglink"):
        folder, name = os.path.dirname(elf.path), os.path.basename(elf.string_at(link.offset))
        paths += [os.path.join(folder, name), os.path.join(folder, ".debug", name)]
    for path in paths:
        try:
            if (candidate := ElfFile(path)).build_id == elf.build_id:
                return candidate
        except InputError:
            continue
    return None
