"""Finds the binaries at a path: the file itself, the members of a wheel, or everything below a folder."""

import errno
import os
import re
import stat

from gdbext.elf.mapped import open_regular
from gdbext.errors import InputError
from gdbext.scan.files.binaries import HEAD_BYTES, Binaries, Source
from gdbext.words import first_of

__all__ = ["binaries_at"]

_ZIP_MAGIC = b"PK"
_PACKED = re.compile(r".*\.(?:tar(?:\.\w+)?|t[gbx]z|zip|jar|egg|deb|rpm|conda|apk|so\.[gx]z)")
_PSEUDO_FILESYSTEMS = ("/proc", "/sys", "/dev")


def binaries_at(path: str) -> Binaries:
    found = Binaries()
    if os.path.isdir(path):
        _Folder(path, found).walk()
        if not (found.sources or found.scripts or found.failed or found.foreign or found.notes):
            raise InputError(f"{path} holds no program, library, wheel or Python code", "Is it the folder you meant?")
        return found
    with open_regular(path) as file:
        head, size = file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size
    if head.startswith(_ZIP_MAGIC) or path.endswith(".whl"):
        _add_wheel(path, size, found)
    else:
        found.sources.append(Source(path, path, size))
    return found


def _add_wheel(path: str, size: int, found: Binaries) -> None:
    from gdbext.scan.files.wheels import add_wheel

    add_wheel(path, size, found)


class _Folder:
    """Walks a folder. Symlinks to folders are never followed; those to files are, and each file is added once."""

    def __init__(self, root: str, found: Binaries) -> None:
        self._root, self._real_root, self._found = root, os.path.realpath(root), found
        self._seen: set[tuple[int, int]] = set()
        self._packed: list[str] = []
        self._in_loops: set[str] = set()

    def walk(self) -> None:
        pending, links = [self._root], []
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                failure = InputError(f"cannot list {folder}: {error.strerror}", "Check its permissions.")
                if folder is self._root:
                    raise failure from None
                self._found.failed.append((folder, failure))
                continue
            links += [entry.path for entry in entries if entry.is_symlink()]
            folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            pending += [path for path in reversed(folders) if os.path.abspath(path) not in _PSEUDO_FILESYSTEMS]
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    self._add(entry.path)
        if self._packed and (self._found.sources or self._found.scripts):
            self._found.notes.append(f"Packed files other than wheels were not opened: {first_of(self._packed)}.")
        outside = [link for link in links if self._follow(link)]
        if outside:
            note = f"Links to folders elsewhere were not followed: {first_of(outside)}. Name them to scan them."
            self._found.notes.append(note)

    def _follow(self, link: str) -> bool:
        """Adds the file that a symlink points to. Returns True if it points to a folder outside the root instead."""
        target = os.readlink(link)
        # In an unpacked container image an absolute link is relative to the root, so the walk finds its target anyway.
        if os.path.isabs(target) and os.path.lexists(self._root + target) and not (self._root + target).endswith(link):
            return False
        try:
            mode = os.stat(link).st_mode
        except OSError as error:
            if error.errno == errno.ELOOP:
                self._note_loop(link)
            return False
        real = os.path.realpath(link)
        if stat.S_ISREG(mode):
            self._add(link)
        elif stat.S_ISDIR(mode) and (os.path.realpath(os.path.dirname(link)) + "/").startswith(real.rstrip("/") + "/"):
            self._note_loop(link)
        elif stat.S_ISDIR(mode):
            return not (real + "/").startswith(self._real_root + "/")
        return False

    def _note_loop(self, link: str) -> None:
        """Warns of a symlink loop once, however many links it has."""
        chain, at = set(), os.path.abspath(link)
        while at not in chain and os.path.islink(at):
            chain.add(at)
            at = os.path.normpath(os.path.join(os.path.dirname(at), os.readlink(at)))
        if self._in_loops.isdisjoint(chain):
            self._found.notes.append(f"{link} is a loop of symbolic links, and was skipped. Remove it, or ignore this.")
        self._in_loops |= chain

    def _add(self, path: str) -> None:
        self._packed += [path] * bool(_PACKED.fullmatch(path))
        if path.endswith((".py", ".pyc", ".pyi", ".h")):
            self._found.scripts += [Source(path, path, 0)] * path.endswith(".py")
            return
        try:
            with open_regular(path) as file:
                status, head = os.fstat(file.fileno()), file.read(HEAD_BYTES)
            if (status.st_dev, status.st_ino) not in self._seen:
                self._seen.add((status.st_dev, status.st_ino))
                if path.endswith(".whl"):
                    _add_wheel(path, status.st_size, self._found)
                else:
                    self._found.sort(Source(path, path, status.st_size), head)
        except OSError as error:
            self._found.failed.append((path, InputError(f"cannot read {path}: {error.strerror}", "Check the disk.")))
        except InputError as error:
            self._found.failed.append((path, error))
