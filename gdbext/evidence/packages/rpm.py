"""RPM packages. The database has three formats, so `rpm` is asked."""

import os

from gdbext.evidence.packages.metadata import holds, system_paths
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]

_DATABASES = ("/usr/lib/sysimage/rpm", "/var/lib/rpm")
_FORMATS = ("rpmdb.sqlite", "Packages.db", "Packages")
_QUERY = r"%{NAME} %{VERSION}-%{RELEASE}\n"
_TIMEOUT = 5


def owner(path: str, root: str) -> Package | None:
    # Where it finds no database, rpm creates one. It also expands macros in paths, and a macro can run a command.
    database = next((d for d in _DATABASES for name in _FORMATS if os.path.isfile(f"{root}{d}/{name}")), None)
    if database is None or "%" in path:
        return None
    package = next(filter(None, (_ask(root, database, name) for name in system_paths(path, root))), None)
    tool = next((tool for tool in ("dnf", "zypper", "yum") if holds(root, f"usr/bin/{tool}")), "dnf")
    return package._replace(tool=tool) if package and tool != "dnf" else package


def _ask(root: str, database: str, path: str) -> Package | None:
    import subprocess

    command = ["rpm", "--root", root, "--dbpath", database, "--query", "--queryformat", _QUERY, "--file", path]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    owners = set(done.stdout.decode(errors="replace").splitlines())
    name, _, version = owners.pop().partition(" ") if len(owners) == 1 else ("", "", "")
    return checked(name, version, "rpm")
