"""Text between gdb and the engine.

A path is bytes, which gdb decodes strictly, in its host character set. The engine runs in Python's UTF-8 mode in every
locale, so it is sent those bytes as UTF-8, with surrogate escapes for any that are not.
"""

import re
from typing import Callable, Optional

import gdb

__all__ = ["encodable", "for_engine", "for_gdb", "name_from", "output_of", "path_of"]

_NOT_ASCII = re.compile(r"[^\0-\x7f]")


def encodable(text: str) -> str:
    """The text with escapes for whatever gdb could not print."""
    encoding = _host_charset()
    return text.encode(encoding, "backslashreplace").decode(encoding)


def for_engine(text: str) -> str:
    return _escaped(text.encode(_host_charset(), "backslashreplace")) if _NOT_ASCII.search(text) else text


def for_gdb(path: str) -> str:
    return path.encode("utf-8", "surrogateescape").decode(_host_charset(), "backslashreplace")


def name_from(get: Callable[[], object]) -> Optional[str]:
    """A file's or a function's name from gdb's Python API, for the engine."""
    try:
        name = get()
    except UnicodeDecodeError as error:
        return _escaped(error.object)
    return for_engine(name) if isinstance(name, str) else None


def path_of(objfile: gdb.Objfile) -> Optional[str]:
    return name_from(lambda: objfile.filename)


def output_of(command: str) -> str:
    """For the engine."""
    try:
        text = gdb.execute(command, to_string=True) or ""
    except UnicodeDecodeError as error:
        return _escaped(error.object)
    return for_engine(text) if _NOT_ASCII.search(text) and not _output_is_utf8() else text


def _output_is_utf8() -> bool:
    """gdb 13 decodes a command's output as UTF-8 in any locale, and gdb 18 in its host character set."""
    try:
        return gdb.execute(r"echo \303\274", to_string=True) == "\xfc"
    except UnicodeDecodeError:
        return False


def _escaped(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _host_charset() -> str:
    try:
        encoding: str = re.findall(r'([^\s"]+)"', output_of("show host-charset"))[-1]
        "a".encode(encoding)
    except LookupError:
        return "ascii"
    return encoding
