"""Edits a user's file, keeping its links, owner and mode. An existing file is replaced atomically if it can be."""

import errno
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gdbext.errors import SetupError

__all__ = ["back_up", "has_backup", "read", "remove", "write"]

_BACKUP_SUFFIX = ".gdbext-backup"


def read(path: Path) -> bytes | None:
    """None if there is no such file."""
    with _reporting("read", path, "Check that it is a file that you may read."):
        try:
            if path.exists() and not path.is_file():
                raise OSError(errno.EINVAL, "Not a regular file")
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None


def write(path: Path, text: bytes) -> None:
    target = Path(os.path.realpath(path))
    with _reporting("write", path, "Make it and its folder writable, or edit it by hand as in gdbinit.sample."):
        if not target.exists():
            target.write_bytes(text)
        elif not os.access(target, os.W_OK):  # a rename would get past the file's own permissions
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        elif target.stat().st_nlink > 1:  # write in place: a rename would break its hard links
            with target.open("r+b") as file:
                file.write(text)
                file.truncate()
        else:
            _replace(target, text, like=target)


def remove(path: Path) -> None:
    with _reporting("remove", path, "Remove it by hand."):
        os.unlink(os.path.realpath(path))


def back_up(path: Path, text: bytes) -> Path:
    """Keep `text` beside `path`. An earlier backup is never overwritten."""
    names = (Path(f"{path}{_BACKUP_SUFFIX}{f'.{n}' if n else ''}") for n in itertools.count())
    backup = next(name for name in names if not os.path.lexists(name) or read(name) == text)
    if not os.path.lexists(backup):
        with _reporting("write", backup, "Make its folder writable, or edit by hand as in gdbinit.sample."):
            _replace(backup, text, like=path)
    return backup


def has_backup(path: Path) -> bool:
    return os.path.lexists(f"{path}{_BACKUP_SUFFIX}")


def _replace(path: Path, text: bytes, *, like: Path) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        old, new = like.stat(), os.stat(draft)
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copymode(like, draft)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def _reporting(verb: str, path: Path, next_step: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot {verb} {path}: {error.strerror}", next_step) from error
