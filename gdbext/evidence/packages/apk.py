"""Alpine's packages, from apk's database. The format is that of https://wiki.alpinelinux.org/wiki/Apk_spec."""

import os

from gdbext.evidence.packages.metadata import field, read, system_paths
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]

_DATABASES = ("lib/apk/db/installed", "usr/lib/apk/db/installed")


def owner(path: str, root: str) -> Package | None:
    names = [os.fsencode(name) for name in system_paths(path, root)]
    database = next(filter(None, (read(os.path.join(root, name)) for name in _DATABASES if names)), b"")
    row = b"R:" + os.fsencode(os.path.basename(path))
    for entry in (entry for entry in database.split(b"\n\n") if row in entry):
        folder = b""
        for line in entry.split(b"\n"):  # each R: is a file in the folder of the last F:
            folder = line[2:] if line.startswith(b"F:") else folder
            if line == row and os.path.join(b"/", folder, row[2:]) in names:
                return checked(field(entry, "P"), field(entry, "V"), "apk")
    return None
