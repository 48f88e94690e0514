"""Programs that a test needs and the host may lack."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test. Under CI=true fail it: a skip there would hide that nothing was checked."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(*names):
    """The path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return unavailable(f"{' or '.join(map(str, names))} is not installed; see docs/development.md")
