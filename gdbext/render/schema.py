"""The parts of the JSON schema that every command shares."""

import json
from typing import Any

__all__ = ["SCHEMA", "Object", "error_json", "error_object"]

SCHEMA = 1

Object = dict[str, Any]


def error_object(source: str | None, message: str) -> Object:
    return {"schema": SCHEMA, "input": source, "error": message}


def error_json(source: str | None, message: str) -> str:
    return json.dumps(error_object(source, message)) + "\n"
