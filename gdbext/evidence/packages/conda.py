"""conda, mamba and pixi, by the records in an environment's `conda-meta` folder."""

import json
import os
import re

from gdbext.evidence.packages.metadata import ancestors, holds, likeliest_first, mentioning, names_in, read
from gdbext.evidence.packages.model import Package, checked

__all__ = ["owner"]

# A channel of another server is left to the user's settings: its URL may hold a token.
_CHANNEL = re.compile(r"(?:https://conda\.anaconda\.org/)?(?!pkgs/)(\w[\w-]{0,63})(?:/linux-\w+|/noarch)?/?", re.ASCII)


def owner(path: str, root: str) -> Package | None:
    prefix = next((up for up in ancestors(path, root) if os.path.isdir(os.path.join(up, "conda-meta"))), None)
    if prefix is None:
        return None
    folder, inside = os.path.join(prefix, "conda-meta"), os.path.relpath(path, prefix)
    records = (os.path.join(folder, name) for name in likeliest_first(names_in(folder, ".json"), inside))
    for _, data in mentioning(records, os.fsencode(os.path.basename(path)) + b'"'):
        if package := _if_listed(data, inside, os.path.getsize(path)):
            return _with_tool(package, prefix)
    return None


def _with_tool(package: Package, prefix: str) -> Package:
    if holds(prefix, "../../manifests/pixi-global.toml"):
        return package._replace(tool="pixi global", options=(f"--environment={os.path.basename(prefix)}",))
    if holds(prefix, "conda-meta/pixi", "conda-meta/pixi_env_prefix"):
        return package._replace(tool="pixi", options=())
    tools = re.findall(rb"^# cmd: \S*?\b(conda|mamba|micromamba) ", read(f"{prefix}/conda-meta/history"), re.MULTILINE)
    tool = tools[-1].decode() if tools else "conda"
    return package._replace(tool="" if tool == "conda" else tool, options=("-p", prefix, *package.options))


def _if_listed(data: bytes, inside: str, size: int) -> Package | None:
    try:
        record = json.loads(data)
        if inside not in list(record["files"]):
            return None
        # Another size shows that another package, or pip, has since overwritten the file.
        rows = (row for row in (record.get("paths_data") or {}).get("paths", ()) if row.get("_path") == inside)
        if any(row.get("size_in_bytes") not in (None, 0, size) for row in rows):
            return None
        package = checked(record["name"], record["version"], "conda")
        channel = _CHANNEL.fullmatch(record.get("channel") or "")
        per_level = any(name.startswith("_x86_64-microarch-level") for name in record.get("depends") or ())
        return package and package._replace(options=("-c", channel[1]) if channel else (), per_level=per_level)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
