"""gdb passes names to and from Python in its host character set, which in the C locale is ASCII."""

import contextlib
import re
from typing import Iterator

import gdb

__all__ = ["encodable", "utf8"]


def encodable(text: str) -> str:
    """The text with escapes for whatever gdb could not print."""
    shown = gdb.execute("show host-charset", to_string=True) or ""
    try:
        encoding = re.findall(r'([^\s"]+)"', shown)[-1]
        return text.encode(encoding, "backslashreplace").decode(encoding)
    except LookupError:
        return text.encode("ascii", "backslashreplace").decode()


@contextlib.contextmanager
def utf8() -> Iterator[None]:
    before = gdb.parameter("host-charset")
    gdb.execute("set host-charset UTF-8", to_string=True)
    try:
        yield
    finally:
        gdb.execute(f"set host-charset {before}", to_string=True)
