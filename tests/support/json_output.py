"""Every JSON object of gdbext's that a test sees must fit the published schema, and read back unchanged."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

from gdbext.render.json import from_dict, to_dict
from tests.support.paths import PACKAGE

_LINE = re.compile(r'\{"schema": 1, .*\}(?=\r?$)', re.MULTILINE)
# The key that tells each kind of line from those after it.
_KINDS = {"files": "scan", "verdict": "report", "bounds": "vector-usage", "needs": "decode", "checks": "doctor"}


def published_schema():
    return json.loads((PACKAGE / "schema.json").read_text())


@cache
def _validator(kind):
    """Stricter than the published schema, which allows the keys of later releases."""
    closed = {name: {**part, "additionalProperties": False} for name, part in published_schema()["$defs"].items()}
    return Draft202012Validator({"$ref": f"#/$defs/{kind}", "$defs": closed})


def check_object(data):
    _validator(next((kind for key, kind in _KINDS.items() if key in data), "error")).validate(data)


def check_text(text):
    for line in set(_LINE.findall(text)):
        data = json.loads(line)
        check_object(data)
        if not data.keys() & {"error", "checks"}:
            assert without_added_keys(to_dict(from_dict(data)), data) == data


def checked_to_dict(result):
    """Stands in for `api.to_dict`."""
    data = to_dict(result)
    check_object(data)
    assert from_dict(json.loads(json.dumps(data))) == result
    return data


def without_added_keys(new, old):
    """`new` with only the keys that `old` has, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: without_added_keys(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(without_added_keys, new, old))
    return new
