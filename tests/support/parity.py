"""Every core that a test makes is at once read both in gdb and directly, and the answers must be equal."""

from gdbext import api
from tests.support import gdb

_LOCATION = ("address", "file", "offset", "function", "function_offset", "source_line", "inlined")


def check(core):
    fast = ["set demangle-style none"] if core.path.stat().st_size > 1 << 26 else []
    in_gdb = gdb.batch("explain-sigill --json", core=core, before=fast).json
    assert _compared(api.to_dict(api.explain(core))) == _compared(in_gdb)


def _compared(report):
    location = report["location"] or {}
    shared = {key: report[key] for key in ("verdict", "instruction", "missing", "cpu")}
    return {**shared, **{key: location.get(key) for key in _LOCATION}}
