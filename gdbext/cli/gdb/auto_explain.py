"""The engine's half of `set gdbext auto-explain`."""

import argparse
from typing import Any

from gdbext.cli.console import Console
from gdbext.cli.gdb.in_gdb import crash_in_session
from gdbext.diagnose.explain import explain
from gdbext.diagnose.report import Verdict
from gdbext.evidence.fault import Delivery
from gdbext.evidence.targets.session import Session
from gdbext.render.brief import brief_document
from gdbext.render.text import as_text

__all__ = ["answer"]


def answer(hello: dict[str, Any], console: Console, session: Session) -> str | None:
    """Explains a new fault. Returns a key that gdb sends back as `last_fault`, so a re-raise is not explained twice."""
    crash = crash_in_session(session, argparse.Namespace(cpu=hello["cpu"] or None, gpu=None))
    place = "sent" if crash.delivery is Delivery.SENT else crash.location and crash.location.address
    fault = f"{crash.pid} {place}"
    if fault != hello["last_fault"]:
        report = explain(crash)
        if report.verdict is not Verdict.NO_FAULT:
            console.write(as_text(brief_document(report), console.width, console.colour))
    return fault
