"""Stops at which no instruction was refused."""

import signal

from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict
from gdbext.evidence.fault import Delivery
from gdbext.evidence.targets.target import SIGNALS, Origin

__all__ = ["leftover_frame", "other_signal", "sent_signal"]

_DEBUGGER_STOPS = (signal.SIGTRAP, SIGNALS["SIGSTOP"])


def other_signal(case: Case) -> Finding | None:
    crash = case.crash
    if crash.asked or crash.delivery is not Delivery.NONE:
        return None
    taken, core = crash.signal, crash.origin is Origin.CORE
    if taken and (core or taken.number not in _DEBUGGER_STOPS):
        what = "this core was written on" if core else "the program stopped with"
        return Finding(Verdict.NO_FAULT, f"No SIGILL: {what} {taken.name}. gdb's `backtrace` shows where.")
    if core:
        return Finding(Verdict.NO_FAULT, "No SIGILL: this core is a snapshot of a process that had not crashed.")
    return Finding(
        Verdict.NO_FAULT, "No SIGILL: the program is stopped, but has not crashed. `continue` until it does."
    )


def sent_signal(case: Case) -> Finding | None:
    crash = case.crash
    if crash.delivery is not Delivery.SENT:
        return None
    sender = crash.signal and crash.signal.sender
    if sender is not None and sender != crash.pid:
        who = f"process {sender}" if sender else "a process outside its container"
        return Finding(
            Verdict.SENT_SIGNAL,
            case.headline(f"{who} sent this signal; no instruction faulted"),
            [
                "Find out what that process is (a supervisor, a watchdog, a script with `kill -4`). "
                "`auditctl -a always,exit -F arch=b64 -S kill -F a1=4` logs the next sender.",
            ],
        )
    # Without siginfo, a signal from outside that interrupts a system call looks the same.
    who = "the program sent this signal to itself" if sender else "this signal was sent, by `raise` or `kill`"
    return Finding(
        Verdict.SENT_SIGNAL,
        case.headline(f"{who}; no instruction faulted"),
        [
            "Look in gdb's `backtrace` for the caller of raise or kill.",
            "A wrapper (a shell, timeout, an emulator) raises the signal that its child died of. "
            "If this is one, explain the child instead.",
        ],
    )


def leftover_frame(case: Case) -> Finding | None:
    """A signal frame outlives its handler, as any dead stack data does."""
    if case.crash.delivery is not Delivery.PERHAPS_HANDLER:
        return None
    return Finding(
        Verdict.UNDETERMINED,
        "A SIGILL at the instruction below may be why the program died. The stack has a signal's frame for it, but the "
        "program may have recovered, or the signal may have been another.",
        [
            "Open the core in gdb, with the program and its libraries, and run explain-sigill: "
            "a backtrace shows whether the handler was still running.",
            "Or run it again as `gdbext run -- COMMAND`, which sees each signal as it comes.",
        ],
    )
