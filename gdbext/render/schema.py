"""The parts of the JSON schema that every command shares."""

from typing import Any

__all__ = ["SCHEMA", "Object", "SavedObject", "error_object"]

SCHEMA = 1

Object = dict[str, Any]


class SavedObject(Object):
    """One that was read back from `--json`'s lines. Its `input` may be on another machine, or be a program that ran."""


def error_object(source: str | None, message: str) -> Object:
    return {"schema": SCHEMA, "input": source, "error": message}
