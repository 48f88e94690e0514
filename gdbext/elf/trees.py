"""Lists the ELF files under a folder, by build-id and by name."""

import fcntl
import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, NamedTuple

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import MAGIC
from gdbext.elf.mapped import open_regular
from gdbext.errors import InputError

__all__ = ["MAX_ENTRIES", "TreeIndex", "Trees"]

MAX_ENTRIES = 200_000
# Most of a system's files are these, and opening them would be most of the search.
_NOT_BINARIES = (".h", ".hpp", ".go", ".rs", ".js", ".py", ".pyc", ".pyi", ".json", ".html", ".gz", ".mo", ".png")


class TreeIndex(NamedTuple):
    by_build_id: dict[str, list[str]]
    by_name: dict[str, list[str]]
    complete: bool


class Trees:
    """Reads each folder once, when it is first asked for."""

    def __init__(self) -> None:
        self._indexes: dict[str, TreeIndex] = {}
        self._shared: IO[bytes] | None = None

    @property
    def cut_short(self) -> list[str]:
        return [folder for folder, index in self._indexes.items() if not index.complete]

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Processes that are forked meanwhile pass their indexes to each other, through a file without a name."""
        import tempfile

        with suppress(OSError):  # then each reads the folder for itself
            self._shared = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            yield
        finally:
            if self._shared:
                self._shared.close()
            self._shared = None

    def index(self, folder: str) -> TreeIndex:
        if folder not in self._indexes and self._shared:
            with suppress(OSError, ValueError):  # a full disk, or a process that was killed as it wrote
                self._index_for_all(folder, self._shared)
        if folder not in self._indexes:
            self._indexes[folder] = _index_of(folder)
        return self._indexes[folder]

    def _index_for_all(self, folder: str, shared: IO[bytes]) -> None:
        # Unlike flock's, this lock is the process's own, though the open file is inherited.
        fcntl.lockf(shared, fcntl.LOCK_EX)
        try:
            shared.seek(0)
            for known, *index in map(json.loads, shared.read().splitlines()):
                self._indexes[known] = TreeIndex(*index)
            if folder not in self._indexes:
                self._indexes[folder] = _index_of(folder)
                shared.write(json.dumps([folder, *self._indexes[folder]]).encode() + b"\n")
        finally:
            fcntl.lockf(shared, fcntl.LOCK_UN)


def _index_of(folder: str) -> TreeIndex:
    by_build_id: dict[str, list[str]] = {}
    by_name: dict[str, list[str]] = {}
    entries = _entries(folder)
    for entry in islice(entries, MAX_ENTRIES):
        with suppress(InputError, OSError):
            if _is_elf(entry):
                if build_id := ElfFile(entry.path).build_id:
                    by_build_id.setdefault(build_id, []).append(entry.path)
                by_name.setdefault(entry.name, []).append(entry.path)
    for paths in by_build_id.values():
        paths.sort()
    return TreeIndex(by_build_id, by_name, next(entries, None) is None)


def _is_elf(entry: os.DirEntry[str]) -> bool:
    if entry.name.endswith(_NOT_BINARIES) or not entry.is_file() or not entry.stat().st_size:
        return False
    with open_regular(entry.path) as file:  # a fault on a mapping would read far ahead
        return os.pread(file.fileno(), len(MAGIC), 0) == MAGIC


def _entries(top: str) -> Iterator[os.DirEntry[str]]:
    """Breadth first, so that a limit spares what is near the top. Links to folders are not followed."""
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            # A container's root has /proc and /sys mounted in it, and such file systems have no blocks.
            if folder == top or os.statvfs(folder).f_blocks or not os.path.ismount(folder):
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    yield entry
