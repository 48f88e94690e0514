"""R's packages. Each is a folder of a library, with its DESCRIPTION, and its code in `libs/`."""

import os
import re

from gdbext.evidence.packages.metadata import field, read
from gdbext.evidence.packages.model import UNKNOWN_SOURCE, Package, checked

__all__ = ["owner"]

_LONGEST_BUILD_SECONDS = 3600


def owner(path: str, _root: str) -> Package | None:
    folder, found, _ = path.rpartition("/libs/")
    headers = read(os.path.join(folder, "DESCRIPTION")) if found else b""
    package = checked(field(headers, "Package"), field(headers, "Version"), "r")
    if package is None or field(headers, "Priority") == "base":  # those come with R itself
        return None
    package = package._replace(compiled=_was_compiled(headers, path))
    repository = field(headers, "Repository")
    remote = f"{field(headers, 'RemoteUsername')}/{field(headers, 'RemoteRepo')}@{field(headers, 'RemoteSha')}"
    if field(headers, "RemoteType") == "github" and re.fullmatch(r"[\w-]+/[\w.-]+@[0-9a-f]+", remote, re.ASCII):
        return package._replace(tool="remotes", source=(remote,))
    if repository in ("CRAN", "RSPM"):
        return package
    if re.search(rb"^(Repository: Bioconductor|git_url: https://git\.bioconductor\.org/)", headers, re.MULTILINE):
        return package._replace(tool="BiocManager")
    return package._replace(source=UNKNOWN_SOURCE)


def _was_compiled(headers: bytes, path: str) -> bool | None:
    """A binary package has the field `Built` too, but from long before its files were unpacked."""
    from datetime import datetime

    found = re.search(rb"^Built: R .*; ([\d: -]{19}) UTC", headers, re.MULTILINE)
    try:
        built = datetime.fromisoformat(f"{found[1].decode() if found else ''}+00:00").timestamp()
    except ValueError:
        return None
    return True if abs(os.stat(path).st_ctime - built) < _LONGEST_BUILD_SECONDS else None
