"""Finds a binary, or the file that holds its debugging information, by its build-id."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal

from gdbext.elf.file import ElfFile
from gdbext.errors import InputError

if TYPE_CHECKING:
    from gdbext.elf.trees import Trees

__all__ = ["USUAL_PLACES", "Finder", "debug_file", "dwarf_holder", "elf_at", "supplement"]

Artifact = Literal["executable", "debuginfo"]
"""debuginfod's words for a program or library, and for its debug file."""

_DEBUG_FOLDER = "/usr/lib/debug"


class Finder:
    """The places to look in. One serves all the inputs of a command, and remembers what is slow to learn."""

    def __init__(
        self,
        sysroots: Sequence[str] = (),
        files: Sequence[str] = (),
        folders: Sequence[str] = (),
        debuginfod: bool = False,
    ) -> None:
        self.sysroots = tuple(sysroots)
        self.files = tuple(dict.fromkeys(files))
        self.folders = tuple(dict.fromkeys([*folders, *sysroots]))
        self.debuginfod = debuginfod
        self.refusals: dict[tuple[Artifact, str], str] = {}
        """What debuginfod's client said of each file that it did not fetch."""

    @cached_property
    def build_ids(self) -> dict[str, str | None]:
        """Of each of `files` that can be read."""
        return {elf.path: elf.build_id for elf in map(elf_at, self.files) if elf}

    @cached_property
    def trees(self) -> "Trees":
        from gdbext.elf.trees import Trees

        return Trees()

    def root_of(self, path: str) -> str | None:
        """The innermost sysroot that holds the file."""
        holding = (root for root in self.sysroots if os.path.realpath(path).startswith(os.path.realpath(root) + "/"))
        return max(holding, key=len, default=None)

    def with_build_id(self, build_id: str, artifact: Artifact, likely: Sequence[str] = ()) -> Iterator[ElfFile]:
        """Files of that build, the cheapest to find first. Any may lack code or symbols, whatever `artifact` is."""
        found = map(elf_at, self._paths(build_id, artifact, likely))
        return (elf for elf in found if elf and elf.build_id == build_id)

    def only_one_named(self, name: str) -> Iterator[str]:
        """For want of a build-id: from each folder, the binary of that name, unless there are several."""
        for folder in self.folders:
            if len(paths := self.trees.index(folder).by_name.get(name, [])) == 1:
                yield from paths

    def _paths(self, build_id: str, artifact: Artifact, likely: Sequence[str]) -> Iterator[str]:
        yield from (path for path, own in self.build_ids.items() if own == build_id)
        link = f".build-id/{build_id[:2]}/{build_id[2:]}{'.debug' * (artifact == 'debuginfo')}"
        yield from (f"{root}{_DEBUG_FOLDER}/{link}" for root in (*self.folders, ""))
        yield from likely
        yield from (os.path.join(folder, link) for folder in self.folders)
        yield os.path.join(_debuginfod_cache(), build_id, artifact)
        for folder in self.folders:
            yield from self.trees.index(folder).by_build_id.get(build_id, [])
        if self.debuginfod and (artifact, build_id) not in self.refusals:
            from gdbext.elf.debuginfod import fetch

            try:
                yield fetch(artifact, build_id)
            except InputError as error:
                self.refusals[artifact, build_id] = error.cause


USUAL_PLACES = Finder()


def elf_at(path: str) -> ElfFile | None:
    try:
        return ElfFile(path)
    except InputError:
        return None


def dwarf_holder(elf: ElfFile, finder: Finder = USUAL_PLACES) -> ElfFile | None:
    return elf if elf.section(".debug_info") else debug_file(elf, finder)


@lru_cache(maxsize=16)
def debug_file(elf: ElfFile | str | None, finder: Finder = USUAL_PLACES) -> ElfFile | None:
    """The separate debug file, or an unstripped copy, of a binary or of a build-id."""
    if elf is None:
        return None
    if isinstance(elf, str):
        found = finder.with_build_id(elf, "debuginfo")
    elif elf.build_id:
        found = finder.with_build_id(elf.build_id, "debuginfo", _linked_paths(elf, finder))
    else:
        found = _with_linked_checksum(elf, finder)
    symbols_only = None
    for candidate in found:
        if candidate.section(".debug_info"):
            return candidate
        symbols_only = symbols_only or (candidate if candidate.section(".symtab") else None)
    return symbols_only


@lru_cache(maxsize=4)
def supplement(elf: ElfFile, finder: Finder) -> ElfFile | None:
    """The file into which dwz moved what the debug files of a package have in common."""
    link = elf.section(".gnu_debugaltlink")
    name, _, build_id = elf.contents(link).partition(b"\0") if link else (b"", b"", b"")
    path = os.path.join(os.path.dirname(os.path.realpath(elf.path)), os.fsdecode(name))
    likely = [path, *(root + path for root in finder.folders)]
    return next(finder.with_build_id(build_id.hex(), "debuginfo", likely), None) if build_id else None


def _linked_paths(elf: ElfFile, finder: Finder) -> list[str]:
    """Where gdb looks for the file that `.gnu_debuglink` names: "Separate Debug Files" in its manual."""
    link = elf.section(".gnu_debuglink")
    if link is None:
        return []
    name, real = os.path.basename(elf.string_at(link.offset)), os.path.dirname(os.path.realpath(elf.path))
    root = os.path.realpath(sysroot) if (sysroot := finder.root_of(elf.path)) else ""
    beside = [os.path.join(folder, sub) for folder in (os.path.dirname(elf.path), real) for sub in ("", ".debug")]
    folders = [*beside, root + _DEBUG_FOLDER + real.removeprefix(root), *finder.folders]
    return [os.path.join(folder, name) for folder in dict.fromkeys(folders)]


def _with_linked_checksum(elf: ElfFile, finder: Finder) -> Iterator[ElfFile]:
    """Without a build-id, what shows that a debug file belongs is its CRC-32, the last word of `.gnu_debuglink`."""
    if link := elf.section(".gnu_debuglink"):
        from zlib import crc32

        wanted = int.from_bytes(elf.contents(link)[-4:], "little" if elf.header.order == "<" else "big")
        named = (path for path, build_id in finder.build_ids.items() if build_id is None)
        found = map(elf_at, [*named, *_linked_paths(elf, finder)])
        yield from (candidate for candidate in found if candidate and crc32(candidate.data) == wanted)


def _debuginfod_cache() -> str:
    """The folder is as in debuginfod-client-config(7). The names within it are undocumented, so a test checks them."""
    if chosen := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return chosen
    if os.path.isdir(older := os.path.expanduser("~/.debuginfod_client_cache")):
        return older
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "debuginfod_client")
