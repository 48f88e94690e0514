"""The part of gdbext that lives inside gdb: it registers commands, starts the engine and answers its questions.

It runs on gdb's Python, 3.6 or later, with the standard library only. Whatever is imported here delays every start of
gdb, so `engine` and `answers` wait for the first command, and annotations that need `typing` are strings.
"""

import sys

from . import auto_explain, commands, installation, settings, stops

__all__ = ["register"]


def register(package: str) -> None:
    """Add the commands once. Sourcing again only changes which copy of the engine they start."""
    first_time = not installation.package
    installation.package = package
    if first_time:
        if sys.warnoptions:
            import warnings

            # gdb 13's own import hook warns of each import that fails, as some within `subprocess` are meant to.
            warnings.filterwarnings("ignore", "GdbRemoveReadlineFinder", ImportWarning)
        settings.register()
        commands.register()
        stops.register()
        auto_explain.register()  # after `stops`, whose record of a stop it needs
