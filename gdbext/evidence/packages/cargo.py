"""Rust programs: those that `cargo install` has on record, and those in a project's `target` folder."""

import os
import re
from typing import Any

from gdbext.evidence.packages.metadata import holds, mapping, names_in, read, read_json
from gdbext.evidence.packages.model import UNKNOWN_SOURCE, Package, checked

__all__ = ["owner"]

_IN_TARGET = re.compile(
    r"(?P<folder>.*)/target/(?:(?P<triple>\w[\w.]*-[\w.-]+)/)?(?P<profile>\w[\w-]*)/(?P<extra>deps/|examples/)?[^/]+"
)
_PROFILES = {"debug": (), "dev": (), "release": ("--release",)}
_CRATES_IO = ("registry+https://github.com/rust-lang/crates.io-index", "sparse+https://index.crates.io/")


def owner(path: str, _root: str) -> Package | None:
    folder, name = os.path.split(path)
    prefix, last = os.path.split(folder)
    installs = mapping(read_json(prefix, ".crates2.json").get("installs")) if last == "bin" else {}
    for key, record in installs.items():
        if name in _strings(mapping(record).get("bins")):
            return _installed(key, record, prefix)
    place = _IN_TARGET.fullmatch(path)
    return _built(place, name) if place and holds(place["folder"], "Cargo.toml") else None


def _installed(key: str, record: dict[str, Any], prefix: str) -> Package | None:
    """`key` is `NAME VERSION (KIND+URL)`."""
    from urllib.parse import unquote

    found = re.fullmatch(r"(\S+) (\S+) \((.*)\)", key)
    package = found and checked(found[1], found[2], "cargo")
    if not (found and package):
        return None
    features = ",".join(_strings(record.get("features")))
    options = (
        *(() if os.path.basename(prefix) in (".cargo", "cargo") else ("--root", prefix)),
        *([f"--features={features}"] if features else []),
        *(f"--{name.replace('_', '-')}" for name in ("all_features", "no_default_features") if record.get(name)),
    )
    # Without `rustc`, cargo only took the record over from another installer's, which may have fetched a binary.
    package = package._replace(compiled=True if record.get("rustc") else None, options=options)
    if found[3].startswith("path+file:///") and os.path.isdir(folder := unquote(found[3].partition("://")[2])):
        return package._replace(folder=folder, source=("--path", folder))
    if git := re.fullmatch(r"git\+(\w+://(?:git@)?[\w.:~/-]{1,200})(?:\?.*)?#([0-9a-f]{40})", found[3], re.ASCII):
        return package._replace(source=("--git", git[1], "--rev", git[2][:12], package.name))
    return package if found[3] in _CRATES_IO else package._replace(source=UNKNOWN_SOURCE)


def _built(place: re.Match[str], file: str) -> Package | None:
    """Each `.fingerprint/PACKAGE-HASH/` names that package's targets, and the lock file has its version."""
    prints = os.path.join(place.string[: place.end("profile")], ".fingerprint")
    target = re.sub(r"^lib(?=.*\.so$)|(-[0-9a-f]{16})?(\.so)?$", "", file).replace("-", "_")
    wanted = re.compile(rf"(\w+_)?(bin|lib|example|test|bench)_{re.escape(target)}")
    # Only the packages of the workspace have no `source`.
    lock = read(os.path.join(place["folder"], "Cargo.lock")).decode(errors="replace")
    members = dict(re.findall(r'^name = "(.*)"\nversion = "(.*)"\n(?!source = )', lock, re.MULTILINE))
    for unit in names_in(prints):
        name = unit.rpartition("-")[0]
        targets = names_in(os.path.join(prints, unit)) if name in members else []
        if any(wanted.fullmatch(t.replace("-", "_")) for t in targets) and (
            package := checked(name, members[name], "cargo")
        ):
            source = (
                *_PROFILES.get(place["profile"], ("--profile", place["profile"])),
                *(("--target", place["triple"]) if place["triple"] else ()),
                *(("--package", name) if len(members) > 1 else ()),
                *(["--all-targets"] if place["extra"] else []),
            )
            return package._replace(tool="cargo build", compiled=True, folder=place["folder"], source=source)
    return None


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
