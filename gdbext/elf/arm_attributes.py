"""32-bit Arm's build attributes (Addenda to the ABI for the Arm Architecture, "Build Attributes")."""

from gdbext.elf.cursor import Cursor
from gdbext.elf.file import ElfFile

__all__ = ["may_use_thumb_2"]

_HEADER = len(b"A....aeabi\0\x01....")  # the format, the public subsection's size and name, Tag_File and its size
_THUMB_ISA_USE, _THUMB_2 = 9, 2
_TEXTS = (4, 5, 67)  # of the tags that come before it: Tag_CPU_raw_name, Tag_CPU_name and Tag_conformance


def may_use_thumb_2(elf: ElfFile) -> bool:
    """Whether any part was built for a CPU that has it. Stripping keeps this."""
    section = elf.section(".ARM.attributes")
    cursor = Cursor(elf.contents(section) if section else b"", _HEADER, elf.header.order)
    try:
        while (tag := cursor.leb()) != _THUMB_ISA_USE:
            cursor.string() if tag in _TEXTS else cursor.leb()
        return cursor.leb() >= _THUMB_2
    except ValueError:
        return False
