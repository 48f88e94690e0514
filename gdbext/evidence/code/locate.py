"""Where an address is: its file, function, source line and package."""

import os
from dataclasses import replace

from gdbext.elf.debug_file import dwarf_holder
from gdbext.elf.dwarf import is_toolchain_source, source_line_at
from gdbext.evidence.code.image import Image
from gdbext.evidence.code.location import Location
from gdbext.evidence.code.program import Program
from gdbext.evidence.code.provenance import Provenance, provenance
from gdbext.evidence.code.source import source_text
from gdbext.evidence.packages import Package, owner_of, package_in_note
from gdbext.evidence.targets.target import Frame

__all__ = ["locate", "locate_fully", "locate_user_code", "package_of"]

# Under these functions, a dynamic loader frame means destructors or lazy binding, not the loading of a library.
_NOT_LOADING = ("exit", "__run_exit_handlers", "_dl_fini", "dlclose", "_dl_close", "_dl_fixup", "_dl_runtime_resolve")
_OUTERMOST = {"main", "start_thread", "clone", "clone3"}


def locate(program: Program, address: int) -> Location:
    """The file and the function, which are cheap to find."""
    image = program.image_at(address)
    if image is None:
        return Location(address, generated=bool(program.modules.all and program.target.read(address, 1)))
    extent = program.extent_at(address)
    return Location(
        address,
        image.module.path,
        image.offset(address),
        address - image.bias if image.segments else None,
        image.build_id,
        extent.name if extent else None,
        address - extent.start if extent and extent.name else None,
    )


def locate_fully(program: Program, address: int, frames: list[Frame] | None, package: Package | None) -> Location:
    location = locate(program, address)
    image = program.image_at(address)
    if image is None or image.elf is None:
        return location
    if source := _source(program, image, address):
        text = source_text(*source, image.elf.path)
        location = replace(location, source_file=source[0], source_line=source[1], source_text=text)
    loading = _loading(program, frames) if frames else None
    return replace(location, package=str(package) if package else None, loading=loading)


def locate_user_code(program: Program, address: int, frames: list[Frame] | None) -> Location | None:
    """The nearest place in the user's own source. `frames` start at the address."""
    for at in (address, *(frame.pc - 1 for frame in (frames or [])[1:])):
        location = locate_fully(program, at, None, None)
        if location.source_file and provenance(location.source_file) is Provenance.USER:
            return replace(location, source_text=None)
    return None


def package_of(program: Program, image: Image | None) -> Package | None:
    if image is None or image.elf is None:
        return None
    return owner_of(image.elf.path, program.search.sysroot) or package_in_note(image.elf)


def _source(program: Program, image: Image, address: int) -> tuple[str, int] | None:
    assert image.elf is not None
    debugger = program.target.debugger
    # gdb's line is good only if gdb opened the file that we checked.
    opened = debugger.executable if image.main else debugger.file_for(address)
    by_gdb = None
    if opened and os.path.realpath(opened) == os.path.realpath(image.elf.path):
        by_gdb = debugger.source_line(address)
        if by_gdb and not is_toolchain_source(by_gdb[0]):
            return by_gdb
    holder = dwarf_holder(image.elf, program.search.sysroot or "")
    return (source_line_at(holder, address - image.bias) if holder else None) or by_gdb


def _loading(program: Program, frames: list[Frame]) -> bool | None:
    modules = program.modules
    names = [(frame.name or "").removeprefix("__GI_") for frame in frames]
    if any(name.startswith(_NOT_LOADING) and not name.startswith("exit_") for name in names):
        return False
    if any((module := modules.at(frame.pc)) and modules.is_loader(module) for frame in frames[1:]):
        return True
    return False if _OUTERMOST.intersection(names) else None
