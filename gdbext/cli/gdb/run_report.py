"""The engine's half of `gdbext run`: the report on a process that is about to end."""

import argparse
from dataclasses import dataclass
from typing import Any

from gdbext.cli.console import Console
from gdbext.cli.gdb.in_gdb import collector_for
from gdbext.cli.output import Output
from gdbext.diagnose.explain import explain
from gdbext.diagnose.report import Verdict
from gdbext.evidence.targets.session import Session
from gdbext.render.report import report_document

__all__ = ["answer"]


@dataclass
class _Transcript:
    colour: bool
    width: int
    text: str = ""

    def write(self, text: str) -> None:
        self.text += text


def answer(hello: dict[str, Any], console: Console, session: Session) -> str | None:
    """The report for the `gdbext run` process to print, or None if no fault caused the signal."""
    args = argparse.Namespace(
        cpu=hello["cpu"], gpu=hello["gpu"], json=hello["json"], markdown=hello["markdown"], output=None
    )
    report = explain(collector_for(session, args).crash())
    if report.verdict is Verdict.NO_FAULT:
        return None
    transcript = _Transcript(console.colour, console.width)
    Output(args, transcript).emit(report, report_document(report))
    return transcript.text
