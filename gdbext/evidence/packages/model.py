"""An installed package."""

import re
from typing import NamedTuple

__all__ = ["Package", "checked"]

# Advice puts these into commands, so metadata must not be able to add an option or a word of shell to one.
_NAME = re.compile(r"\w[\w.+-]{0,127}", re.ASCII)
_VERSION = re.compile(r"\w[\w.+:~^!-]{0,127}", re.ASCII)


class Package(NamedTuple):
    name: str
    version: str
    manager: str
    """`pip` (any installer of wheels), `conda`, `dpkg` or `rpm`."""
    tool: str = ""
    """The program that installed it, where that is not the manager's own: a row of advice's installers.tsv."""
    compiled: bool = False
    """The installer compiled it, rather than fetch a binary."""
    folder: str | None = None
    """The user's own source tree that it was built from."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def checked(name: object, version: object, manager: str) -> Package | None:
    """None unless a package manager would accept this name and version."""
    if isinstance(name, str) and isinstance(version, str) and _NAME.fullmatch(name) and _VERSION.fullmatch(version):
        return Package(name, version, manager)
    return None
