"""Explains SIGILL crashes. The Python interface is `gdbext.api`."""

__version__ = "0.1.0"
