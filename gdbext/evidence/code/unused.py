"""Why a file that the user named had no part in a report on a core."""

import os
from collections.abc import Iterator

from gdbext.elf.debug_file import dwarf_holder, elf_at, supplement
from gdbext.evidence.code.image import Image, UnusedFile, build_id_of, is_named_like
from gdbext.evidence.code.program import Program

__all__ = ["unused_files"]


def unused_files(program: Program, faulting: Image | None) -> Iterator[UnusedFile]:
    finder, modules = program.search.finder, program.modules
    read = [image.elf for image in program.images if image.elf]
    if faulting and (holder := dwarf_holder(faulting.elf, finder) if faulting.elf else None):
        read += filter(None, [holder, supplement(holder, finder)])
    # A second copy of the right build is no mistake, and needs no remark.
    right_builds = {elf.build_id for elf in read} - {None}
    recorded = {module: build_id_of(program.target, modules, module) for module in modules.all}
    for path, build_id in finder.build_ids.items():
        if build_id in right_builds or any(os.path.realpath(elf.path) == os.path.realpath(path) for elf in read):
            continue
        is_program = path == program.search.executable
        alike = [m for m in modules.all if (is_program and modules.is_main(m)) or is_named_like(path, m.path)]
        refused = [image for image in program.images if image.module.path in {module.path for module in alike}]
        elf = elf_at(path)
        if faulting and build_id and build_id == faulting.build_id and elf:
            yield UnusedFile(path, "it is only a debug file" if elf.debug_only else "it is cut short", elf.debug_only)
        elif build_id and build_id in recorded.values():
            yield UnusedFile(path, "the report needs nothing from it")
        elif wanted := next(filter(None, map(recorded.get, alike)), None):
            yield UnusedFile(path, f"it is another build, with {_described(build_id)} where the core has {wanted}")
        elif refused and elf and elf.holds_code:
            yield UnusedFile(path, "it differs from what the core holds of the file that was loaded")
        elif faulting and not faulting.build_id:
            name = os.path.basename(faulting.module.path)
            yield UnusedFile(path, f"the core has no build-id for {name}, so only a binary of that name can be tried")
        elif build_id:
            yield UnusedFile(path, f"the core names no file with its build-id, {build_id}")
        else:
            yield UnusedFile(path, "it has no build-id to match it by")


def _described(build_id: str | None) -> str:
    return f"build-id {build_id}" if build_id else "no build-id"
