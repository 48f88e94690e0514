"""An installed package."""

import re
from typing import NamedTuple

__all__ = ["UNKNOWN_SOURCE", "Package", "checked"]

# Advice puts these into commands, so metadata must not be able to add an option, or code of the shell's or R's, to one.
_NAME = r"\w[\w.+-]{0,127}"
_NAMES = {"npm": r"(?:@\w[\w.-]{0,127}/)?\w[\w.-]{0,213}", "go": r"\w[\w.~/-]{0,255}"}
_VERSION = r"\w[\w.+:~^!-]{0,127}"

UNKNOWN_SOURCE = ("SOURCE",)
"""For the user to fill in. An index may hold a stranger's package of the same name."""


class Package(NamedTuple):
    name: str
    version: str
    manager: str
    """`pip` (any installer of wheels), `conda`, `npm`, `dpkg`, `rpm`, `apk`, `r`, `cargo` or `go`."""
    tool: str = ""
    """The program that installed it, where that is not the manager's own: a row of advice's installers.tsv."""
    compiled: bool | None = False
    """The installer compiled it, rather than fetch a binary. None where that is likely, but not shown."""
    folder: str | None = None
    """The user's own source tree that it was built from."""
    source: tuple[str, ...] = ()
    """The installer's arguments that build it again, where it did not come from an index by its name."""
    options: tuple[str, ...] = ()
    """The installer's arguments that choose this installation, such as `--global`."""
    parent: tuple[str, str] | None = None
    """The name and version of the package that the user installs in order to get this one."""
    binary_only: bool = False
    """It has no source for its installer to compile."""
    from_file: bool = False
    """It came as a wheel from a path or an address, so an index may have a stranger's package of that name."""
    environment: str | None = None
    """The virtual or conda environment that holds it, where the installer's command does not name that."""
    per_level: bool = False
    """It is one of a conda package's builds for the x86-64 levels, and was chosen by the CPU that installed it."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def checked(name: object, version: object, manager: str) -> Package | None:
    """None unless a package manager would accept this name and version."""
    if not (isinstance(name, str) and isinstance(version, str)):
        return None
    sound = re.fullmatch(_NAMES.get(manager, _NAME), name, re.ASCII) and re.fullmatch(_VERSION, version, re.ASCII)
    return Package(name, version, manager) if sound else None
