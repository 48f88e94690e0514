"""Finds the libraries that a file needs, by the loader's rules (ld.so(8)). Unlike ldd, it runs nothing."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from gdbext.elf.dynamic import DF_1_PIE, Dynamic, Tag
from gdbext.elf.file import ElfFile
from gdbext.elf.headers import ET_EXEC, PT_INTERP
from gdbext.elf.machines import Machine
from gdbext.errors import InputError

__all__ = ["Linkage", "find_library", "is_for_glibcs_loader", "linkage_of"]

_DEFAULT_FOLDERS = (
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
    "/usr/local/lib",
    "/lib/*-linux-*",
    "/usr/lib/*-linux-*",
)
_CROSS_FOLDERS = ("/usr/*-linux-*/lib",)
_MOST_SYMLINKS = 40


class Linkage(NamedTuple):
    machine: Machine
    soname: str | None
    libraries: tuple[str, ...]
    rpath: tuple[str, ...]
    """DT_RPATH, with `$ORIGIN` expanded. Unlike DT_RUNPATH, it is searched for indirect dependencies too."""
    runpath: tuple[str, ...]


def linkage_of(elf: ElfFile, path: str | None) -> Linkage:
    """Without a `path`, as for a member of a wheel, search folders that use `$ORIGIN` are left out."""
    dynamic = Dynamic(elf)
    origin = os.path.dirname(os.path.realpath(path)) if path else None

    def folders(tag: Tag) -> tuple[str, ...]:
        listed = [
            folder.replace("${ORIGIN}", "$ORIGIN") for entry in dynamic.strings(tag) for folder in entry.split(":")
        ]
        return tuple(f.replace("$ORIGIN", origin or "") for f in listed if f and (origin or "$ORIGIN" not in f))

    loaders = [elf.string_at(segment.offset) for segment in elf.segments if segment.type == PT_INTERP]
    runpath = folders(Tag.RUNPATH)
    return Linkage(
        elf.header.machine,
        next(iter(dynamic.strings(Tag.SONAME)), None),
        tuple(filter(None, [*dynamic.strings(Tag.NEEDED), *loaders])),
        () if runpath else folders(Tag.RPATH),
        runpath,
    )


def is_for_glibcs_loader(elf: ElfFile) -> bool:
    """False for a static program, which has no loader, and for a file that needs musl, known by its libc's name."""
    names = linkage_of(elf, None).libraries
    is_library = elf.header.type != ET_EXEC and not Dynamic(elf).get(Tag.FLAGS_1, 0) & DF_1_PIE
    return (is_library or bool(names)) and not any("musl" in name or name == "libc.so" for name in names)


def find_library(
    name: str, needs: Linkage, inherited: tuple[str, ...] = (), root: str = "", levels: Sequence[str] = ()
) -> str | None:
    """`root` is an unpacked image to look in, in place of this machine. `levels` are the CPU's, highest first."""
    folders = [*(() if needs.runpath else (*needs.rpath, *inherited))]
    folders += [] if root else filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    folders += [*needs.runpath, *_system_folders(root)]
    names = [*(f"glibc-hwcaps/{level}/{name}" for level in levels), name]
    candidates = [name] if "/" in name else [os.path.join(folder, within) for folder in folders for within in names]
    for candidate in candidates:
        path = _path_in_image(root, candidate) if root else candidate
        try:
            if ElfFile(path).header.machine == needs.machine:
                return path
        except InputError:
            continue
    return None


@cache
def _system_folders(root: str) -> tuple[str, ...]:
    patterns = (*_ld_so_conf_folders(root, "/etc/ld.so.conf"), *_DEFAULT_FOLDERS, *_CROSS_FOLDERS)
    return tuple(path[len(root) :] for pattern in patterns for path in sorted(glob.glob(glob.escape(root) + pattern)))


def _ld_so_conf_folders(root: str, name: str, depth: int = 0) -> Iterator[str]:
    path = _path_in_image(root, name)
    if depth > 2 or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return
    with open(path, errors="replace") as file:
        lines = [line.partition("#")[0].split() for line in file.read(1 << 16).replace("\0", "").splitlines()]
    for words in filter(None, lines):
        if words[0] != "include":
            yield words[0]
        for pattern in words[1:] if words[0] == "include" else ():
            for found in sorted(glob.glob(glob.escape(root) + os.path.join(os.path.dirname(name), pattern))):
                yield from _ld_so_conf_folders(root, found[len(root) :], depth + 1)


def _path_in_image(root: str, path: str) -> str:
    """`path` within the image at `root`. If its last component is a symlink, that is resolved as if `root` were `/`."""
    real_root = os.path.realpath(root or "/")
    path = path if path.startswith(real_root + "/") else root + path
    for _ in range(_MOST_SYMLINKS):
        if not os.path.islink(path):
            break
        target = os.readlink(path)
        path = root + target if os.path.isabs(target) else os.path.join(os.path.dirname(path), target)
    return path
