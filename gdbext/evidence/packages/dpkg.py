"""Debian's packages, from dpkg's database. `dpkg-query --search` loads every list first, and may not be installed."""

import os
import re

from gdbext.evidence.packages.metadata import field, likeliest_first, mentioning, names_in, read, system_paths
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]

_DATABASE = "var/lib/dpkg"
_LIST = ".list"


def owner(path: str, root: str) -> Package | None:
    names = system_paths(path, root)
    if not names:
        return None
    database = os.path.join(root, _DATABASE)
    only = never = None
    # A diversion keeps a path for one package, and sends every other package's file of that name elsewhere.
    lines = os.fsdecode(read(os.path.join(database, "diversions"))).split("\n")
    for original, diverted, by in zip(lines[::3], lines[1::3], lines[2::3], strict=False):
        if original in names:
            only = by
        elif diverted in names:
            names, never = system_paths(os.path.join(root, original.lstrip("/")), root) or [original], by
            break
    folder = os.path.join(database, "info")
    lists = (os.path.join(folder, name) for name in likeliest_first(names_in(folder, _LIST), path))
    wanted = [os.fsencode(f"\n{name}\n") for name in names]
    for listing, data in mentioning(lists, wanted[-1][1:]):
        package, _, architecture = os.path.basename(listing).removesuffix(_LIST).partition(":")
        if package != never and only in (None, package) and any(line in b"\n" + data for line in wanted):
            return checked(package, _version(database, package, architecture), "dpkg")
    return None


def _version(database: str, package: str, architecture: str) -> str | None:
    status = b"\n" + read(os.path.join(database, "status"))
    for found in re.finditer(rb"\nPackage: %b(?:\n.+)+" % re.escape(os.fsencode(package)), status):
        entry = found[0]
        if architecture in ("", field(entry, "Architecture")):
            return field(entry, "Version")
    return None
