"""The package that a file itself names, in the note of https://systemd.io/ELF_PACKAGE_METADATA/."""

import json

from gdbext.elf.file import ElfFile
from gdbext.evidence.packages.model import Package, checked

__all__ = ["package_in_note"]

_FDO_PACKAGING_METADATA = (b"FDO", 0xCAFE1A7E)
_MANAGERS = {"deb": "dpkg", "rpm": "rpm"}


def package_in_note(elf: ElfFile) -> Package | None:
    """Often the source package. A copy that a wheel bundles keeps the note, so ask `owner_of` first."""
    note = next((note for note in elf.notes() if (note.owner, note.type) == _FDO_PACKAGING_METADATA), None)
    try:
        fields = json.loads(note.data.rstrip(b"\0")) if note else {}
        return checked(fields["name"], fields["version"], _MANAGERS[fields["type"]])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
