"""Node's packages, by the folder below `node_modules` that holds a file. npm, pnpm, Yarn and Bun all have one."""

import os
import re
from collections.abc import Iterator
from typing import Any

from gdbext.evidence.packages.metadata import holds, likeliest_first, mapping, names_in, read, read_json
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]

_PACKAGE = re.compile(r"/node_modules/((?:@[^/]+/)?[^/.][^/]*)(?=/)")
_PROJECT_END = re.compile(r"/(?:node_modules|\.pnpm|\.yarn/unplugged)/")
_GLOBAL = re.compile(r"/(?:pnpm/global/[^/]+|yarn/global|install/global)$")
# An application came with these, or pnpm shares them between projects: no command in their folder would help.
_NO_PROJECT = re.compile(r"\.asar\.unpacked|/resources/app\b|/\.vscode[\w-]*/|/store/v\d+/links/")
_MARKS = {
    "pnpm": ("node_modules/.pnpm", ".pnpm"),
    "npm": ("node_modules/.package-lock.json",),
    "bun": ("bun.lock", "bun.lockb"),
    "yarn": ("yarn.lock",),
}


def owner(path: str, _root: str) -> Package | None:
    chain = list(_PACKAGE.finditer(path))  # outermost first
    if not chain:
        return _own_addon(path)
    folder, project = path[: chain[-1].end()], _PROJECT_END.split(path)[0]
    package = _package_in(folder)
    if package is None:
        return None
    package = package._replace(compiled=_was_compiled(folder, path), binary_only=not holds(folder, "binding.gyp"))
    if _NO_PROJECT.search(project):
        return package._replace(tool="unknown")
    tool = next((tool for tool, marks in _MARKS.items() if holds(project, *marks)), "npm")
    if project.endswith("/lib") and not holds(project, "package.json", *_MARKS["npm"]):
        # npm keeps all that a global package needs below that package.
        top = _package_in(path[: chain[0].end()])
        return package._replace(options=("--global",), parent=top[:2] if top and len(chain) > 1 else None)
    if _is_for_one_cpu(read_json(folder, "package.json")):
        package = package._replace(parent=_parent(chain[-1][1], package.version, path, project))
    manifest = read_json(project, "package.json")
    direct = {
        name for key, names in manifest.items() if key.lower().endswith("dependencies") for name in mapping(names)
    }
    asked_for = (package.parent or chain[-1].groups())[0] in direct or not (direct or "workspaces" in manifest)
    if "/_npx/" not in project and not _GLOBAL.search(project):
        return package._replace(tool=("" if tool == "npm" else tool) if asked_for else f"{tool} dependency")
    if not asked_for:
        top = _package_in(os.path.join(project, "node_modules", *direct)) if len(direct) == 1 else None
        if top is None:
            return package._replace(tool="unknown")
        package = package._replace(parent=top[:2])
    return package._replace(tool="npx" if "/_npx/" in project else f"{tool} global")


def _package_in(folder: str) -> Package | None:
    manifest = read_json(folder, "package.json")
    return checked(manifest.get("name"), manifest.get("version"), "npm")


def _own_addon(path: str) -> Package | None:
    folder = path.rpartition("/build/")[0]
    package = _package_in(folder) if path.endswith(".node") and _was_compiled(folder, path) else None
    return package._replace(compiled=True, folder=folder) if package and holds(folder, "binding.gyp") else None


def _was_compiled(folder: str, path: str) -> bool:
    """A fetched binary may lie in `build/Release` too, but without node-gyp's configuration and its own copy."""
    copies = (f"build/{kind}/obj.target/{os.path.basename(path)}" for kind in ("Release", "Debug"))
    return "/prebuilds/" not in path and holds(folder, "build/config.gypi") and holds(folder, *copies)


def _is_for_one_cpu(manifest: dict[str, Any]) -> bool:
    cpu = manifest.get("cpu")
    return isinstance(cpu, str) or (isinstance(cpu, list) and len(cpu) == 1)


def _parent(name: str, version: str, path: str, project: str) -> tuple[str, str] | None:
    """The package that has one optional dependency for each platform, and `name` among them."""
    other = None
    for folder in _neighbours(path, name):
        manifest = read_json(folder, "package.json")
        wanted = mapping(manifest.get("optionalDependencies")).get(name)
        if isinstance(wanted, str) and not _is_for_one_cpu(manifest) and (package := _package_in(folder)):
            if wanted.endswith(version):
                return package[:2]
            other = other or package[:2]
    return other or _parent_in_yarn_lock(name, version, project)


def _neighbours(path: str, name: str) -> Iterator[str]:
    """The packages from which Node could find this one. pnpm and Bun link all of theirs into one hidden folder."""
    above = [path[: found.end()] for found in re.finditer(r"/node_modules(?=/)", path)]
    yield from (os.path.dirname(modules) for modules in reversed(above[1:]))
    hidden = [path[: found.end()] + "node_modules" for found in re.finditer(r"/\.(?:pnpm|bun)/", path)]
    for modules in (*reversed(above), *hidden):
        for entry in likeliest_first(names_in(modules), name.lstrip("@")):
            folder = os.path.join(modules, entry)
            yield from (os.path.join(folder, scoped) for scoped in names_in(folder)) if entry[0] == "@" else [folder]


def _parent_in_yarn_lock(name: str, version: str, project: str) -> tuple[str, str] | None:
    """With Plug'n'Play, a package without native code stays in its zip file."""
    needs = re.compile(rf'^    "?{re.escape(name)}"?: "?(?:npm:)?{re.escape(version)}"?$', re.MULTILINE)
    for entry in read(os.path.join(project, "yarn.lock")).decode(errors="replace").split("\n\n"):
        found = needs.search(entry) and re.search(r'^  resolution: "(\S+)@npm:(\S+)"$', entry, re.MULTILINE)
        if found and "\n  conditions: " not in entry and (package := checked(found[1], found[2], "npm")):
            return package[:2]
    return None
