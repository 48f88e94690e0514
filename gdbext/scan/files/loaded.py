"""The files on disk for the modules that a process has loaded. One that is missing or another build is a failure."""

import os

from gdbext.elf.headers import MAGIC
from gdbext.errors import InputError, UsageError
from gdbext.evidence.code.modules import Module
from gdbext.evidence.code.program import Program
from gdbext.scan.files.binaries import Binaries, Source

__all__ = ["loaded_binaries"]


def loaded_binaries(program: Program, wanted: str | None) -> Binaries:
    """`wanted` selects modules by path or part of a path; None selects all."""
    modules = [module for module in program.modules.all if _may_hold_code(program, module)]
    if not modules:
        raise UsageError("nothing is loaded", "Give gdb a program with `file`, `run` it, or open a core.")
    if wanted:
        exact = [
            m for m in modules if wanted in (m.path, os.path.basename(m.path)) or os.path.realpath(wanted) == m.path
        ]
        by_name = [m for m in modules if wanted in os.path.basename(m.path)]
        modules = exact or by_name or [m for m in modules if wanted in m.path]
        if not modules:
            raise UsageError(f"no file that is loaded has {wanted!r} in its name", "`info sharedlibrary` lists them.")
    found, unverified = Binaries(), []
    for module in {module.path: module for module in modules}.values():
        image = program.image_at(_code_in(program, module))
        if image and image.elf:
            found.sources.append(Source(module.path, image.elf.path, len(image.elf.data)))
            unverified += [os.path.basename(module.path)] * (not image.verified)
        else:
            state = image.problem.state if image and image.problem else "missing"
            build = f" with build-id {image.build_id}" if image and image.build_id else ""
            next_step = f"Get the file{build}, and name its folder with `set sysroot` and `set solib-search-path`."
            found.failed.append((module.path, InputError(f"{module.path} is {state}", next_step)))
    if unverified:
        found.notes.append(
            f"Unverified: nothing proves that the builds on disk are those that ran: {', '.join(unverified)}."
        )
    return found


def _may_hold_code(program: Program, module: Module) -> bool:
    """False for the locales, fonts and data that a process maps too, and for the vDSO, which has no file."""
    head = program.target.read(module.start, len(MAGIC))
    if head and module.bias is None:
        return head == MAGIC
    regions = [region for region in program.target.regions if module.holds(region.start)]
    return not module.path.startswith(("linux-vdso", "linux-gate")) and (
        not regions or any(r.executable for r in regions)
    )


def _code_in(program: Program, module: Module) -> int:
    code = (region.start for region in program.target.regions if region.executable and module.holds(region.start))
    return next(code, module.start)
