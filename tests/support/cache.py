"""Folders that are slow to fill, kept between test runs and shared by parallel workers."""

import fcntl
import os
import shutil

from tests.support.paths import CACHE

INSTALL_TIMEOUT = 900
REAL_HOME = {"HOME": os.environ.get("HOME")}
"""For installers. The test that happens to fill a folder may have replaced the home folder, and be watching it."""


def folder(name, *, is_current, fill):
    """CACHE/name, filled afresh by `fill(path)` unless `is_current(path)`."""
    path = CACHE / name
    unfinished = CACHE / f"{name}.unfinished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if unfinished.exists() or not is_current(path):
            # Environments record their own path, so they cannot be built elsewhere and renamed.
            unfinished.touch()
            shutil.rmtree(path, ignore_errors=True)
            fill(path)
            unfinished.unlink()
    return path
