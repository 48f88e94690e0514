"""Adds gdbext's commands to gdb: `source PATH/gdbext/load.py`.

This runs in gdb's own Python, 3.6 or later, and in a namespace that other extensions share. It leaves no name there
and does not touch `sys.path`. Start-up files hold the path of this file, so it must never move.
"""


def _load_gdbext(this_file: str) -> None:
    import importlib.util
    import os
    import sys

    # gdb 10 leaves the `~` of `source ~/...` in `__file__`.
    package = os.path.dirname(os.path.realpath(os.path.expanduser(this_file)))
    name = "_gdbext_ingdb"
    if name not in sys.modules:
        folder = os.path.join(package, "ingdb")
        spec = importlib.util.spec_from_file_location(
            name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
        )
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    sys.modules[name].register(package)


_load_gdbext(__file__)
del _load_gdbext
