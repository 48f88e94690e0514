"""Reading a package manager's files. What is missing, damaged or not a regular file reads as empty."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from gdbext.elf.mapped import open_regular
from gdbext.errors import InputError

__all__ = [
    "ancestors",
    "field",
    "holds",
    "likeliest_first",
    "mapping",
    "mentioning",
    "names_in",
    "read",
    "read_json",
    "system_paths",
]

_MAX_FILE_BYTES = 64 << 20
_MAX_SEARCH_BYTES = 512 << 20
_MAX_NAMES = 100_000
_MERGED = ("/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/", "/libx32/")
# Searching a system's whole database in vain for every program in a home or build folder would slow each report.
_SYSTEM = ("/usr/", "/opt/", "/var/lib/", *_MERGED)


def read(path: str, limit: int = _MAX_FILE_BYTES) -> bytes:
    try:
        with open_regular(path) as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size))
    except (InputError, OSError):
        return b""


def read_json(*path: str) -> dict[str, Any]:
    try:
        return mapping(json.loads(read(os.path.join(*path))))
    except (ValueError, RecursionError):
        return {}


def mapping(value: object) -> dict[str, Any]:
    """A JSON value that should be an object."""
    return value if isinstance(value, dict) else {}


def holds(folder: str, *names: str) -> bool:
    """Any of them."""
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def names_in(folder: str, endings: str | tuple[str, ...] = "") -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in islice(entries, _MAX_NAMES) if entry.name.endswith(endings))
    except OSError:
        return []


def mentioning(paths: Iterable[str], text: bytes) -> Iterator[tuple[str, bytes]]:
    """The files that hold `text`, with their contents."""
    budget = _MAX_SEARCH_BYTES
    for path in paths:
        data = read(path)
        if text in data:
            yield path, data
        budget -= len(data)
        if budget < 0:
            return


def likeliest_first(names: list[str], path: str) -> list[str]:
    """A package's name mostly starts like the name of its file, or of a folder above that."""
    stems = tuple(stem for part in path.lower().split("/")[-3:] for stem in re.findall(r"^_?([a-z]{4,6})", part))
    return sorted(names, key=lambda name: not name.startswith(stems))


def ancestors(path: str, root: str) -> Iterator[str]:
    """The folders above `path`, innermost first, as far as `root`."""
    while path != root and path != (parent := os.path.dirname(path)):
        yield (path := parent)


def field(headers: bytes, name: str) -> str | None:
    """Of a block of `Name: value` lines, as in a wheel's METADATA, dpkg's status and R's DESCRIPTION."""
    found = re.search(rb"^%b: *(\S+)\s*$" % name.encode(), headers, re.MULTILINE)
    return found[1].decode(errors="replace") if found else None


def system_paths(path: str, root: str) -> list[str]:
    """The names that the system at `root` may have on record for a file: with a merged /usr there are two."""
    inside = "/" + os.path.relpath(path, root)
    if not inside.startswith(_SYSTEM):
        return []
    short = inside.removeprefix("/usr")
    merged = short != inside and short.startswith(_MERGED) and os.path.islink(os.path.join(root, short.split("/")[1]))
    return [inside, short] if merged else [inside]
