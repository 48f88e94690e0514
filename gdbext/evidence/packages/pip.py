"""Python distributions, by the list of files that each keeps in its `.dist-info` or `.egg-info` folder."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gdbext.evidence.packages.metadata import ancestors, field, holds, mapping, mentioning, names_in, read, read_json
from gdbext.evidence.packages.model import UNKNOWN_SOURCE, Package, checked

__all__ = ["owner", "owner_by_any_installer", "package_of_wheel"]


class _MetadataFiles(NamedTuple):
    files: str
    headers: str
    base: str
    """What the listed paths start from, seen from the folder of the list."""


_LAYOUTS = {
    ".dist-info": _MetadataFiles("RECORD", "METADATA", ".."),
    ".egg-info": _MetadataFiles("installed-files.txt", "PKG-INFO", "."),
    ".egg": _MetadataFiles("EGG-INFO/native_libs.txt", "PKG-INFO", ".."),
}
_SYSTEM_INSTALLERS = ("conda", "debian", "dpkg", "rpm")
# Where pip and uv unpack an sdist. Debug information and `__FILE__` keep the path.
_BUILD_FOLDERS = (b"/pip-install-", b"/sdists-v")
_HEADER_BYTES = 1 << 14
_ROW = re.compile(r'(?:"(?P<quoted>.*)"|(?P<plain>.*)),[^,]*,(?P<size>\d{0,20})')  # RECORD: path, hash, size


class _Claim(NamedTuple):
    folder: str
    layout: _MetadataFiles
    size: int | None

    @property
    def installer(self) -> str:
        return read(os.path.join(self.folder, "INSTALLER"), _HEADER_BYTES).decode(errors="replace").strip()

    def package(self, manager: str) -> Package | None:
        headers = read(os.path.join(self.folder, self.layout.headers), _HEADER_BYTES)
        return checked(field(headers, "Name"), field(headers, "Version"), manager)


def owner(path: str, root: str) -> Package | None:
    """Where pip or its like installed it, perhaps over a file that another manager still lists."""
    claim = _claim(path, root)
    if claim is None or claim.installer in ("", *_SYSTEM_INSTALLERS) or not (package := claim.package("pip")):
        return None
    return _with_source(_with_tool(package, claim), claim.folder, path)


def owner_by_any_installer(path: str, root: str) -> Package | None:
    """For when no other manager's database lists the file."""
    claim = _claim(path, root)
    manager = {"": "pip", "conda": "conda"}.get(claim.installer) if claim else None
    return claim.package(manager) if claim and manager else None


def package_of_wheel(path: str) -> Package | None:
    """By its name, which is NAME-VERSION-TAGS.whl."""
    name, version, *tags = [*os.path.basename(path).split("-"), ""]
    return checked(name, version, "pip") if len(tags) > 3 else None


def _with_tool(package: Package, claim: _Claim) -> Package:
    """A tool that keeps an environment in step with a lock file undoes what pip does there."""
    prefix = os.path.normpath(os.path.join(claim.folder, "../../../.."))  # PREFIX/lib/pythonX.Y/site-packages/INFO
    installer = claim.installer.lower().partition(" ")[0]
    if holds(prefix, "pipx_metadata.json"):
        return package._replace(tool="pipx", options=(os.path.basename(prefix).lstrip("-"),))
    if installer == "uv" and os.path.basename(prefix) == ".venv" and holds(prefix, "../uv.lock"):
        return package._replace(tool="uv project", options=("--project", os.path.dirname(prefix)))
    if installer in ("uv-pixi", "poetry", "pdm"):
        return package._replace(tool=installer)
    environment = prefix if holds(prefix, "pyvenv.cfg", "conda-meta") else None
    if installer == "uv":
        return package._replace(tool="uv", options=("--python", environment) if environment else ())
    return package._replace(environment=environment)


def _with_source(package: Package, info: str, path: str) -> Package:
    """`direct_url.json` is that of https://packaging.python.org/en/latest/specifications/direct-url/."""
    origin = read_json(info, "direct_url.json")
    url, vcs = origin.get("url"), mapping(origin.get("vcs_info"))
    if not isinstance(url, str):
        return package._replace(compiled=_was_compiled(package, info, path))
    if url.endswith(".whl"):
        return package._replace(from_file=True, binary_only=True)
    from urllib.parse import unquote

    local = unquote(url.removeprefix("file://")) if url.startswith("file:///") else ""
    inside = origin.get("subdirectory")
    if "dir_info" in origin and local and os.path.isdir(folder := os.path.join(local, str(inside or "")).rstrip("/")):
        editable = ("--editable",) if mapping(origin["dir_info"]).get("editable") else ()
        return package._replace(compiled=True, folder=folder, source=(*editable, folder))
    # A report may be pasted in public, and a URL's user or query may be a secret.
    if not (re.fullmatch(r"(https?://|ssh://(git@)?)[\w.:~/+%-]{1,200}", url, re.ASCII) or os.path.exists(local)):
        return package._replace(compiled=True, source=UNKNOWN_SOURCE)
    if vcs.get("vcs") == "git":
        url = f"git+{url}@{vcs.get('requested_revision') or vcs.get('commit_id')}"
    return package._replace(compiled=True, source=(url + (f"#subdirectory={inside}" if inside else ""),))


def _was_compiled(package: Package, info: str, path: str) -> bool | None:
    """PyPI refuses the tag `linux_ARCH`, but other indexes serve it, mostly with a local version such as `+cpu`."""
    tag = field(read(os.path.join(info, "WHEEL"), _HEADER_BYTES), "Tag") or ""
    if "-linux_" not in tag or "+" in package.version:
        return False
    data = read(path)
    return True if any(folder in data for folder in _BUILD_FOLDERS) else None


def _claim(path: str, root: str) -> _Claim | None:
    for site in _sites(path, root):
        claims = list(_claims(site, path))
        if len(claims) > 1:
            # Variants of one project overwrite each other's files, and the last to be installed wins.
            fitting = (claim for claim in claims if claim.size == os.path.getsize(path))
            return max(fitting, key=lambda claim: os.path.getmtime(claim.folder), default=None)
        if claims:
            return claims[0]
    return None


def _sites(path: str, root: str) -> Iterator[str]:
    """Where metadata may be: above the file, or, for one in PREFIX/bin or PREFIX/lib, in that prefix's Python."""
    above = list(ancestors(path, root))
    yield from above
    libraries = dict.fromkeys(os.path.realpath(os.path.join(up, lib)) for up in above for lib in ("lib", "lib64"))
    for library in libraries:
        for python in (name for name in names_in(library) if name.startswith(("python", "pypy"))):
            sites = (os.path.join(library, python, name) for name in ("site-packages", "dist-packages"))
            yield from (site for site in sites if site not in above and not os.path.islink(os.path.dirname(site)))


def _claims(site: str, path: str) -> Iterator[_Claim]:
    layouts = {
        os.path.join(site, name, layout.files): layout
        for name in names_in(site, tuple(_LAYOUTS))
        for layout in [_LAYOUTS[name[name.rindex(".") :]]]
    }
    name = os.fsencode(os.path.basename(path))
    for listing, data in mentioning(layouts, name):
        folder, layout = os.path.dirname(listing), layouts[listing]
        for line in map(os.fsdecode, _lines_with(data, name)):
            row = _ROW.fullmatch(line) if layout.files == "RECORD" else None
            listed = (row["quoted"] or row["plain"] or "") if row else line
            if os.path.normpath(os.path.join(folder, layout.base, listed)) == path:
                yield _Claim(folder, layout, int(row["size"]) if row and row["size"] else None)
                break


def _lines_with(data: bytes, text: bytes) -> Iterator[bytes]:
    """Without splitting the rest: PyTorch lists more than ten thousand files."""
    end = 0
    while (found := data.find(text, end)) >= 0:
        end = data.find(b"\n", found) + 1 or len(data)
        yield data[data.rfind(b"\n", 0, found) + 1 : end].rstrip(b"\r\n")
