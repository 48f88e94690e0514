"""conda, mamba and pixi, by the records in an environment's `conda-meta` folder."""

import json
import os

from gdbext.evidence.packages.metadata import ancestors, likeliest_first, mentioning, names_in
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]


def owner(path: str, root: str) -> Package | None:
    prefix = next((up for up in ancestors(path, root) if os.path.isdir(os.path.join(up, "conda-meta"))), None)
    if prefix is None:
        return None
    folder, inside = os.path.join(prefix, "conda-meta"), os.path.relpath(path, prefix)
    records = (os.path.join(folder, name) for name in likeliest_first(names_in(folder, ".json"), inside))
    for _, data in mentioning(records, os.fsencode(os.path.basename(path)) + b'"'):
        if package := _if_listed(data, inside, os.path.getsize(path)):
            return package
    return None


def _if_listed(data: bytes, inside: str, size: int) -> Package | None:
    try:
        record = json.loads(data)
        if inside not in list(record["files"]):
            return None
        # Another size shows that another package, or pip, has since overwritten the file.
        rows = (row for row in (record.get("paths_data") or {}).get("paths", ()) if row.get("_path") == inside)
        if any(row.get("size_in_bytes") not in (None, 0, size) for row in rows):
            return None
        return checked(record["name"], record["version"], "conda")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
