"""Which package installed a file: one module a package manager."""

import os
from functools import lru_cache
from importlib import import_module

from gdbext.evidence.packages.model import UNKNOWN_SOURCE, Package
from gdbext.evidence.packages.note import package_in_note
from gdbext.evidence.packages.pip import package_of_wheel

__all__ = ["UNKNOWN_SOURCE", "Package", "owner_of", "package_in_note", "package_of_wheel"]

# A module's function, which takes a file's real path and the root of its system, and what such a path must hold. The
# first answer counts: the managers that list their files come before those that are known by a layout, which a conda or
# Debian package may hold too.
_MANAGERS = (
    ("pip", "owner", "/"),
    ("conda", "owner", "/"),
    ("dpkg", "owner", "/"),
    ("rpm", "owner", "/"),
    ("apk", "owner", "/"),
    ("pip", "owner_by_any_installer", "/"),
    ("npm", "owner", "node"),
    ("r", "owner", "/libs/"),
    ("cargo", "owner", "/target/ /bin/"),
    ("go", "owner", "/"),
)


def owner_of(path: str, sysroot: str | None = None) -> Package | None:
    """`path` is the file's on this machine. For one under `sysroot`, that system's databases are read."""
    try:
        real, root = os.path.realpath(path, strict=True), os.path.realpath(sysroot or "/")
        if not os.path.isfile(real) or "\n" in real:
            return None
        return _owner(real, root if real.startswith(root + "/") else "/", os.stat(real).st_ctime_ns)
    except (OSError, ValueError):  # gone, or a NUL in the name
        return None


@lru_cache(maxsize=256)
def _owner(path: str, root: str, _changed: int) -> Package | None:
    possible = ((module, name) for module, name, parts in _MANAGERS if any(part in path for part in parts.split()))
    answers = (getattr(import_module(f"{__name__}.{module}"), name)(path, root) for module, name in possible)
    package: Package | None = next(filter(None, answers), None)
    if package is None or root == "/":
        return package
    # Its installer runs on the system that crashed.
    options = tuple(word.removeprefix(root) for word in package.options)
    return package._replace(options=options, environment=package.environment and package.environment.removeprefix(root))
