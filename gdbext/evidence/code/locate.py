"""Where an address is: its file, function, source line and package."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from gdbext.elf.debug_file import debug_file, dwarf_holder
from gdbext.elf.dwarf.calls import calls_at, compiled_from, source_files_at, statement_at
from gdbext.elf.file import ElfFile
from gdbext.elf.gopclntab import go_line_at
from gdbext.evidence.code.image import Image
from gdbext.evidence.code.inlined import at_users_line, inlined_frames, outside_toolchain
from gdbext.evidence.code.location import Location
from gdbext.evidence.code.program import Program
from gdbext.evidence.code.provenance import Provenance, is_interpreter, is_runtime, provenance
from gdbext.evidence.code.source import is_users_source, source_text
from gdbext.evidence.packages import Package, owner_of, package_in_note
from gdbext.evidence.targets.target import Frame

__all__ = ["locate", "locate_fully", "locate_user_code", "package_of"]

# Under these functions, a dynamic loader frame means destructors or lazy binding, not the loading of a library.
_NOT_LOADING = ("exit", "__run_exit_handlers", "_dl_fini", "dlclose", "_dl_close", "_dl_fixup", "_dl_runtime_resolve")
_OUTERMOST = {"main", "start_thread", "clone", "clone3"}


def locate(program: Program, address: int) -> Location:
    """The file and the function, which are cheap to find."""
    image = program.image_at(address)
    extent = program.extent_at(address)
    function, offset = (extent.name, address - extent.start) if extent and extent.name else (None, None)
    if image is None:
        generated = bool(program.modules.all and program.target.read(address, 1))
        return Location(address, function=function, function_offset=offset, generated=generated)
    return Location(
        address,
        image.module.path,
        image.offset(address),
        address - image.bias if image.segments else None,
        image.build_id,
        function,
        offset,
    )


def locate_fully(program: Program, address: int, frames: list[Frame] | None, package: Package | None) -> Location:
    location = locate(program, address)
    image = program.image_at(address)
    if image is None:
        return location
    finder = program.search.finder
    holder = dwarf_holder(image.elf, finder) if image.elf else debug_file(image.build_id, finder)
    source = _line_without_dwarf(program, image, address)
    if holder and (calls := calls_at(holder, address - image.bias, finder)):
        location = replace(location, inlined=inlined_frames(calls, program.readable))
        innermost = statement_at(holder, address - image.bias, finder)
        if innermost and (source is None or provenance(source[0]) is Provenance.TOOLCHAIN):
            source = outside_toolchain([innermost, *(call.place for call in calls)])
    if source:
        text = source_text(*source, image.elf.path) if image.elf else None
        location = replace(location, source_file=source[0], source_line=source[1], source_text=text)
    loading = _loading(program, frames) if frames else None
    if package:
        location = replace(location, package=str(package), package_manager=package.manager)
    return replace(location, loading=loading)


def locate_user_code(program: Program, address: int, frames: list[Frame] | None) -> Location | None:
    """The nearest place in the user's own source. `frames` start at the address."""
    places = (_in_users_source(program, at) for at in dict.fromkeys([address, *_call_sites(frames or [])]))
    return next(filter(None, places), None)


def _call_sites(frames: list[Frame]) -> Iterator[int]:
    """For each frame but the first, an address within the instruction that it is at."""
    # A return address may be on the next line, or in the next function. A signal leaves the instruction's own address.
    return (frame.pc - (not newer.signal) for newer, frame in pairwise(frames) if not frame.signal)


def package_of(program: Program, image: Image | None) -> Package | None:
    if image is None or image.elf is None:
        return None
    return owner_of(image.elf.path, program.search.finder.root_of(image.elf.path)) or package_in_note(image.elf)


def _in_users_source(program: Program, address: int) -> Location | None:
    module, finder = program.modules.at(address), program.search.finder
    image = program.image_at(address) if module and not is_runtime(module.path) else None
    if image is None or image.elf is None:
        return None
    holder = dwarf_holder(image.elf, finder)
    files = list(source_files_at(holder, address - image.bias, finder)) if holder else []
    if not files and (line := _line_without_dwarf(program, image, address)):
        files = [line[0]]
    if not files or _is_installed(package := package_of(program, image)):
        return None
    unit = compiled_from(holder, address - image.bias, finder) if holder else None
    is_users = partial(is_users_source, unit=unit and unit.source, program=_own_program(program), finder=finder)
    if not any(map(is_users, files)):
        return None
    return at_users_line(locate_fully(program, address, None, package), is_users)


def _own_program(program: Program) -> ElfFile | None:
    """The executable, unless it was installed or is an interpreter."""
    module = next(filter(program.modules.is_main, program.modules.all), None)
    image = program.image_at(module.start) if module and not is_interpreter(module.path) else None
    if image is None or image.elf is None or not dwarf_holder(image.elf, program.search.finder):
        return None
    return None if _is_installed(package_of(program, image)) else image.elf


def _is_installed(package: Package | None) -> bool:
    """From someone else's build, rather than from a folder of the user's."""
    return package is not None and package.folder is None


def _line_without_dwarf(program: Program, image: Image, address: int) -> tuple[str, int] | None:
    """gdb may have DWARF that gdbext lacks, as from a debug server. `go test` and `go run` leave it out."""
    by_gdb = _line_by_gdb(program, image, address)
    if by_gdb or image.elf is None or image.elf.section(".debug_info"):
        return by_gdb
    return go_line_at(image.elf, address - image.bias)


def _line_by_gdb(program: Program, image: Image, address: int) -> tuple[str, int] | None:
    """gdb's line is good only if gdb opened the file that we checked."""
    debugger = program.target.debugger
    opened = debugger.executable if image.main else debugger.file_for(address)
    same = opened and image.elf and os.path.realpath(opened) == os.path.realpath(image.elf.path)
    return debugger.source_line(address) if same else None


def _loading(program: Program, frames: list[Frame]) -> bool | None:
    modules = program.modules
    names = [(frame.name or "").removeprefix("__GI_") for frame in frames]
    if any(name.startswith(_NOT_LOADING) and not name.startswith("exit_") for name in names):
        return False
    if any((module := modules.at(frame.pc)) and modules.is_loader(module) for frame in frames[1:]):
        return True
    return False if _OUTERMOST.intersection(names) else None
