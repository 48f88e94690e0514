"""Finds the Python that runs the engine."""

import os
import shlex
import shutil
from typing import List, Optional

import gdb

from .charset import encodable

__all__ = ["engine_command", "install_hint"]

# Imports the very copy of gdbext that was sourced, and nothing from the current directory.
_BOOTSTRAP = """\
import sys
if sys.version_info < (3, 10):
    sys.exit("it needs Python 3.10 or later, and this is %d.%d" % sys.version_info[:2])
sys.path[:] = filter(None, sys.path)
import importlib.util, os
spec = importlib.util.spec_from_file_location("gdbext", os.path.join(sys.argv.pop(1), "__init__.py"))
sys.modules["gdbext"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["gdbext"])
import gdbext.__main__
"""


def engine_command(package: str) -> List[str]:
    chosen = os.environ.get("GDBEXT_PYTHON")
    if chosen and not shutil.which(chosen):
        raise gdb.GdbError(f"gdbext: GDBEXT_PYTHON is {chosen!a}, which is not a program. Correct it or unset it.")
    parent = os.path.dirname(package)
    prefix = _installation_prefix(parent)
    pythons = [chosen, os.path.join(prefix, "bin", os.path.basename(os.path.dirname(parent))) if prefix else None]
    if prefix and os.path.exists(os.path.join(prefix, "pyvenv.cfg")):
        pythons.append(os.path.join(prefix, "bin", "python"))
    pythons.append(os.path.join(parent, ".venv", "bin", "python"))
    for python in pythons:
        if python and shutil.which(python):
            return [python, "-c", _BOOTSTRAP, package]
    # After `pip install --user` the prefix has the script but no Python.
    script = (prefix and shutil.which(os.path.join(prefix, "bin", "gdbext"))) or _on_path("gdbext")
    if script:
        return [script]
    raise gdb.GdbError(encodable("gdbext: the engine is not installed. " + install_hint(package)))


def install_hint(package: str) -> str:
    checkout = os.path.dirname(package)
    if not os.path.exists(os.path.join(checkout, "pyproject.toml")):
        return "Install gdbext again, or set GDBEXT_PYTHON to the Python that it was installed with."
    venv = shlex.quote(os.path.join(checkout, ".venv"))
    return f"Run: python3 -m venv {venv} && {venv}/bin/pip install -e {shlex.quote(checkout)}"


def _installation_prefix(folder: str) -> Optional[str]:
    """PREFIX, where `folder` is PREFIX/lib/python3.N/site-packages."""
    if os.path.basename(folder) not in ("site-packages", "dist-packages"):
        return None
    return os.path.dirname(os.path.dirname(os.path.dirname(folder)))


def _on_path(program: str) -> Optional[str]:
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    return shutil.which(program, path=os.pathsep.join(folders)) if folders else None
