"""The parts of the JSON schema that every command shares."""

from typing import Any

__all__ = ["SCHEMA", "Object", "error_object"]

SCHEMA = 1

Object = dict[str, Any]


def error_object(source: str | None, message: str) -> Object:
    return {"schema": SCHEMA, "input": source, "error": message}
