"""The parts of the JSON schema that every command shares."""

import json
from typing import Any

from gdbext.cpu.model import Cpu

__all__ = ["SCHEMA", "Object", "cpu_object", "error_json", "error_object"]

SCHEMA = 1

Object = dict[str, Any]


def error_object(source: str | None, message: str) -> Object:
    return {"schema": SCHEMA, "input": source, "error": message}


def error_json(source: str | None, message: str) -> str:
    return json.dumps(error_object(source, message)) + "\n"


def cpu_object(cpu: Cpu) -> Object:
    return {
        "name": cpu.name,
        "level": cpu.level,
        "virtual": cpu.virtual,
        "source": cpu.source,
        "features": list(cpu.features),
    }
