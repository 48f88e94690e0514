"""Argument parsing that ends in one line, not in a usage dump and `sys.exit`."""

import argparse
from functools import partial
from typing import Any, NoReturn

from gdbext.cli.console import Console
from gdbext.errors import UsageError

__all__ = ["HelpShown", "Parser"]

# Left to find the width itself, argparse imports shutil and with it every compression library.
_FORMATTER = partial(argparse.RawDescriptionHelpFormatter, width=100)


class HelpShown(Exception):
    """`--help` was answered; nothing is left to do."""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, console: Console) -> None:
        # Abbreviations are refused: a script that used one would break when a flag is added.
        super().__init__(prog, description=description, allow_abbrev=False, formatter_class=_FORMATTER)
        self._console = console

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> NoReturn:
        self._console.write(self.format_help())
        raise HelpShown

    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]
