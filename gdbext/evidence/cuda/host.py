"""Decides whether a process failed because of CUDA, from what it left on the host.

An error in the driver's log is not enough: programs try CUDA, fall back to the CPU, and abort much later for reasons of
their own. A sticky error counts, since nothing recovers from one. Any other must be tied to the abort.
"""

import re
import signal
from dataclasses import replace

from gdbext.cuda.errors import error_for
from gdbext.cuda.failure import CudaFailure
from gdbext.cuda.mentions import mentions_in
from gdbext.evidence.code.program import Program
from gdbext.evidence.cuda.callers import aborts_on_cuda_result
from gdbext.evidence.cuda.driver_log import LOG_ENTRIES, LogEntry, driver_module, read_driver_log
from gdbext.evidence.cuda.last_words import abort_message, exception_texts, printed_text, stack_of
from gdbext.evidence.targets.target import SIGNALS, Thread

__all__ = ["host_failure"]

_ASSERTED_CALL = re.compile(
    r"\b(cu(?:da)?[A-Z]\w+) ?\(.*(?:cudaSuccess|CUDA_SUCCESS)|== ?(?:cudaSuccess|CUDA_SUCCESS)\b"
)
_GLIBC_CHECK = re.compile(r"(?:free|malloc|realloc|munmap_chunk)\w*\(\):|double free|corrupted |\*\*\* ")
_RECOVERS = re.compile(r"warning|fall(?:ing|s)? ?back|using (?:the )?cpu|retry|ignor|continuing", re.IGNORECASE)
_LONGEST_MESSAGE = 240
_OTHERS_KEPT = 4


def host_failure(program: Program, thread: Thread, asked: bool) -> tuple[CudaFailure | None, list[str]]:
    """The failure if there is one, and reasons for caution.

    `asked` says that the user wants CUDA's errors, so that at a breakpoint any of them is the answer.
    """
    number = thread.signal.number if thread.signal else None
    at_rest = number in (None, signal.SIGTRAP, SIGNALS["SIGSTOP"], signal.SIGINT)
    if at_rest and not asked:
        return None, []
    log = read_driver_log(program)
    said, words = _last_words(program, thread) if number == signal.SIGABRT else (None, None)
    # A crash of the host's own, or one of glibc's checks of the heap, is a failure apart from any on the GPU.
    own_crash = not at_rest and (number != signal.SIGABRT or bool(words and _GLIBC_CHECK.match(words)))
    entry = next((entry for entry in log if error_for(entry.code).sticky and (asked or not own_crash)), None)
    if entry is None and said and said.error:
        entry = next((entry for entry in reversed(log) if entry.code == said.error.code), None)
    elif entry is None and log and (at_rest or (not own_crash and (said or aborts_on_cuda_result(program, thread)))):
        entry = log[0 if at_rest else -1]
    others = tuple(dict.fromkeys(_describe(other) for other in log if not entry or other.code != entry.code))
    others = others[-_OTHERS_KEPT:]
    if entry:
        message = said.message if said else words and _shortened(words)
        failure = CudaFailure("driver-log", error_for(entry.code), entry.call, message)
    elif said:
        failure = said
    else:
        logged = f"The CUDA driver had logged {'; '.join(others)}, but nothing ties that to this stop."
        return None, [f"{logged} In gdb, `catch-cuda-error` stops at each failing call."] if others else []
    cautions = {
        "The program then crashed on the host, at the instruction shown: that is a failure of its own.": own_crash,
        "The driver's log is full, so an earlier call may have been the first to fail.": len(log) >= LOG_ENTRIES,
        "This rests on what the program printed last, which may not be why it aborted.": bool(
            said and said.source == "printed-text" and not (failure.error and failure.error.sticky and entry)
        ),
    }
    return replace(failure, others=others, driver=_driver_version(program)), [
        text for text, due in cautions.items() if due
    ]


def _last_words(program: Program, thread: Thread) -> tuple[CudaFailure | None, str | None]:
    """The CUDA failure that they name, and the text of the exception or the abort message."""
    stack = stack_of(program, thread)
    thrown = exception_texts(program, stack)
    asserted = abort_message(program)
    words = thrown[0] if thrown else asserted
    said = _first_mention("exception", thrown or []) or _first_mention("abort-message", [asserted or ""])
    if said is None and asserted and (call := _ASSERTED_CALL.search(asserted.rpartition("Assertion ")[2])):
        said = CudaFailure("abort-message", None, call[1], _shortened(asserted))
    # An exception or an assertion says for itself why the program aborted; what was printed may be old news.
    if said is None and words is None:
        printed = [line for line in printed_text(program, stack) if not _RECOVERS.search(line)]
        said = _first_mention("printed-text", printed)
    return said, words


def _first_mention(source: str, texts: list[str]) -> CudaFailure | None:
    found = [(mention, text) for text in texts for mention in mentions_in(text) if "[CUDA][E]" not in text]
    if not found:
        return None
    mention, text = next((pair for pair in found if pair[0].error.sticky), found[0])
    return CudaFailure(source, mention.error, mention.call, _shortened(mention.line or text))


def _shortened(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "..."


def _describe(entry: LogEntry) -> str:
    return f"{entry.code} ({error_for(entry.code).name}) from {entry.call}"


def _driver_version(program: Program) -> str | None:
    driver = driver_module(program)
    version = re.search(r"\.so\.(\d{3}\.[\d.]+)$", driver.path) if driver else None
    return version[1] if version else None
