"""Packages of which a release or a variant is known to run on older CPUs."""

import re

from gdbext.diagnose.advice.data import expanded, rows
from gdbext.diagnose.advice.situation import Situation
from gdbext.diagnose.advice.steps import AdviceStep, ShellCommand, Unquoted

__all__ = ["known_builds"]


def known_builds(situation: Situation) -> list[AdviceStep]:
    """These take the place of the search for an earlier release."""
    package, steps = situation.package, list[AdviceStep]()
    if package and package.manager != "pip":
        return steps
    for row in rows("packages", situation.arch):
        needs = expanded(situation.arch, row["needs"])
        runs = needs.isdisjoint(situation.extensions) and not any(map(situation.lacks, needs))
        if runs and re.match(row["file"], situation.file or ""):
            pin = f"=={package.version}" if package else ""
            words = (Unquoted(word) if word == "&&" else word.format(pin=pin) for word in row["command"].split())
            steps.append([f"Install the build of {row['project']} for older CPUs: ", ShellCommand(tuple(words)), "."])
    return steps
