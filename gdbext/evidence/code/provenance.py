"""Whose code a source file is: the user's own, an installed library's, or the toolchain's."""

import re
from enum import Enum

__all__ = ["Provenance", "provenance"]


class Provenance(Enum):
    USER = "user"
    LIBRARY = "library"
    TOOLCHAIN = "toolchain"


_TOOLCHAIN = r"intrin\.h$|/arm_(neon|sve|acle)\.h$|/riscv_vector\.h$|/include/c\+\+/|^/rustc/"
_LIBRARY = r"^/usr/include/|/(site|dist)-packages/|/lib(64)?/python3[\d.]*t?/|^<frozen "


def provenance(path: str) -> Provenance:
    if re.search(_TOOLCHAIN, path):
        return Provenance.TOOLCHAIN
    return Provenance.LIBRARY if re.search(_LIBRARY, path) else Provenance.USER
