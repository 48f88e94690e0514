"""Go programs, by the module that each names in its build information."""

import os
import re

from gdbext.elf.file import ElfFile
from gdbext.elf.gobuild import go_build_info, go_module
from gdbext.errors import InputError
from gdbext.evidence.packages.metadata import ancestors, read
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]


def owner(path: str, root: str) -> Package | None:
    try:
        elf = ElfFile(path)
    except InputError:
        return None
    module = go_module(elf)
    package = module and checked(module.path, module.version.strip("()"), "go")  # "(devel)" where it has none
    if not (module and package and checked(module.main, package.version, "go")) or module.main.endswith(".test"):
        return None
    _, settings = go_build_info(elf) or (None, [])
    options = tuple(flag for flag in settings if re.fullmatch(r"-(tags=[\w,.]+|buildmode=(?!exe)[\w-]+)", flag))
    if module.downloaded:
        # Some projects publish programs that they built in the same way.
        compiled = True if os.path.dirname(path).endswith("/go/bin") else None
        parent = None if module.main == module.path else (module.main, module.version)
        return package._replace(compiled=compiled, options=options, parent=parent)
    declaration = re.compile(rb'^module\s+"?%b(?![\w.~/-])' % re.escape(module.path.encode()), re.MULTILINE)
    folder = next((up for up in ancestors(path, root) if declaration.search(read(os.path.join(up, "go.mod")))), None)
    if folder is None:
        return None
    source = ("-o", os.path.relpath(path, folder), "." + module.main.removeprefix(module.path))
    return package._replace(tool="go build", compiled=True, folder=folder, options=options, source=source)
