"""Finds the file behind a loaded module, and decides whether it is the build that the process ran."""

import os
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from gdbext.elf.debug_file import USUAL_PLACES, Finder, elf_at
from gdbext.elf.file import ElfFile, file_offset, link_base
from gdbext.elf.headers import PT_NOTE, Header, Segment, build_id_in, notes_in
from gdbext.evidence.code.modules import Module, Modules
from gdbext.evidence.targets.target import Origin, Target

__all__ = ["CodeSource", "FileProblem", "Image", "Search", "UnusedFile", "build_id_of", "is_named_like", "load_image"]

CodeSource = Literal["memory", "verified-file", "unverified-file", "text"]

_PAGE = 4096
_MAX_NOTE_BYTES = 1 << 16


class Search(NamedTuple):
    """Where the user says that the files are."""

    executable: str | None = None
    finder: Finder = USUAL_PLACES
    folders: tuple[str, ...] = ()
    """gdb's `solib-search-path`."""


class UnusedFile(NamedTuple):
    """One that the user named."""

    path: str
    reason: str
    gave_symbols: bool = False


class FileProblem(NamedTuple):
    kind: Literal["missing", "unreadable", "another-build"]
    path: str
    """The file that was looked at."""
    build_id: str | None = None
    """The build-id of that file, if `kind` is `another-build`."""

    @property
    def state(self) -> str:
        return {"missing": "missing", "unreadable": "unreadable here", "another-build": "another build here"}[self.kind]


class Image(NamedTuple):
    module: Module
    main: bool
    build_id: str | None
    """The build-id in the process's memory."""
    header: Header | None
    segments: list[Segment]
    elf: ElfFile | None = None
    """The file on disk. None if it is missing, unreadable, or shown to be another build."""
    verified: bool = False
    problem: FileProblem | None = None

    @property
    def bias(self) -> int:
        """What the loader added to the file's link-time addresses."""
        return self.module.start - link_base(self.segments)

    def offset(self, address: int) -> int | None:
        for mapping in self.module.mappings:
            if mapping.start <= address < mapping.end:
                return address - mapping.start + mapping.offset
        return file_offset(self.segments, address - self.bias)


def load_image(target: Target, modules: Modules, module: Module, address: int, search: Search) -> Image:
    """`address` is code in the module. Without a build-id, the file must match the process's bytes there, if any."""
    header, segments = modules.headers(module.start) or (None, [])
    module = module.placed(segments, address) if segments else module
    wanted = _build_id_in_memory(target, module, header, segments) if header else None
    main = modules.is_main(module)
    # The process's own headers say where the code is: patchelf moves it within the file, and keeps the build-id.
    loaded = Image(module, main, wanted, header, segments)
    problems = []
    unverified: Image | None = None

    def only_by_name() -> bool:
        return not (wanted or unverified)

    for path, trusted in _candidates(target, module, address, main, search, only_by_name):
        elf = elf_at(path)
        if elf is None or not elf.holds_code:
            if os.path.lexists(path) and not (elf and elf.debug_only):
                problems.append(FileProblem("unreadable", path))
            continue
        if wanted and wanted == elf.build_id:
            return loaded._replace(elf=elf, verified=True)
        placed = module.placed(elf.segments, address)
        image = Image(placed, main, wanted, elf.header, elf.segments, elf)
        recorded = wanted or _build_id_in_memory(target, placed, elf.header, elf.segments)
        if target.origin is Origin.FILE or (recorded and recorded == elf.build_id):
            return image._replace(build_id=elf.build_id, verified=True)
        replaced = module.deleted and path == module.path
        if recorded or replaced or _differs(target, image, elf, address):
            problems.append(FileProblem("another-build", path, elf.build_id))
        elif trusted and unverified is None:
            unverified = image
    for elf in search.finder.with_build_id(wanted, "executable") if wanted else ():
        if elf.holds_code:
            return loaded._replace(elf=elf, verified=True)
    missing = FileProblem("missing", module.path)
    return unverified or loaded._replace(problem=problems[0] if problems else missing)


def build_id_of(target: Target, modules: Modules, module: Module) -> str | None:
    headers = modules.headers(module.start)
    return _build_id_in_memory(target, module, *headers) if headers else None


def is_named_like(path: str, loaded: str) -> bool:
    """The kernel records a library's real name (libx.so.1.2), the loader its soname (libx.so.1); `path` has either."""
    name = os.path.basename(loaded)
    pairs = (sorted([name, os.path.basename(own)], key=len) for own in (path, os.path.realpath(path)))
    return any(short == long or (".so" in short and long.startswith(short + ".")) for short, long in pairs)


def _candidates(
    target: Target, module: Module, address: int, main: bool, search: Search, only_by_name: Callable[[], bool]
) -> Iterator[tuple[str, bool]]:
    """Paths to try, each with whether it is trusted. An untrusted path is a guess, used only if build-ids match."""
    finder = search.finder
    debugger = target.debugger
    paths = [(search.executable or debugger.executable if main else debugger.file_for(address), True)]
    if target.origin is Origin.PROCESS:
        paths += [(target.mapped_files.get(m.path), True) for m in module.mappings[:1]]
        paths.insert(0, (module.path, True))
    name = os.path.basename(module.path)
    paths += [(path, True) for path in finder.files if is_named_like(path, name)]
    paths += [(os.path.join(folder, name), True) for folder in search.folders]
    for root in finder.sysroots:
        paths += [
            (os.path.join(root, os.path.normpath("/" + module.path).lstrip("/")), True),
            (os.path.join(root, name), True),
        ]
    # With a sysroot, trust the host's file only if no mappings are listed, as under qemu, whose -L falls back on it.
    paths.append((module.path, not finder.sysroots or not target.mappings))
    if target.origin is Origin.CORE:
        folder = os.path.dirname(target.name)
        paths += [(os.path.join(folder, module.path), not finder.sysroots), (os.path.join(folder, name), False)]
    seen = set()
    for path, trusted in paths:
        if path and path not in seen and "\0" not in path:
            seen.add(path)
            yield path, trusted
    if only_by_name():
        yield from ((path, True) for path in finder.only_one_named(name) if path not in seen)


def _build_id_in_memory(target: Target, module: Module, header: Header, segments: list[Segment]) -> str | None:
    # Follow PT_NOTE rather than search the first page: patchelf moves the notes of many wheels to the end of the file.
    bias = module.start - link_base(segments)
    tables = [(bias + s.address, min(s.file_size, _MAX_NOTE_BYTES), s.align) for s in segments if s.type == PT_NOTE]
    return build_id_in(
        note for at, size, align in tables for note in notes_in(target.read(at, size), header.order, align)
    )


def _differs(target: Target, image: Image, elf: ElfFile, address: int) -> bool:
    """Whether the file differs from the process's memory, where readable, in its first page or that of `address`."""
    if elf.header.machine != target.machine or not elf.loads:
        return True
    linked = address - image.bias
    if file_offset(elf.segments, linked) is None or image.offset(address) != file_offset(elf.segments, linked):
        return True
    read_only = [segment for segment in elf.loads if not segment.writable]
    for place in (link_base(elf.segments), linked // _PAGE * _PAGE):
        if any(s.address <= place < s.address + s.file_size for s in read_only):
            on_disk = elf.read(place, _PAGE)
            if not on_disk.startswith(target.read(image.bias + place, len(on_disk))):
                return True
    return False
