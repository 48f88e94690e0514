"""Decides whether a process failed because of CUDA, from what it left on the host.

An error in the driver's log is not enough: programs try CUDA, fall back to the CPU, and abort much later for reasons of
their own. A sticky error counts, since nothing recovers from one. Any other must be tied to the abort.
"""

import os
import re
import signal
from dataclasses import replace

from gdbext.cuda.errors import error_for
from gdbext.cuda.failure import CudaFailure
from gdbext.cuda.mentions import mentions_in
from gdbext.evidence.cuda.callers import aborts_on_cuda_result
from gdbext.evidence.cuda.driver_log import LogEntry, driver_module, read_driver_log
from gdbext.evidence.cuda.last_words import abort_message, exception_texts, printed_text, stack_of
from gdbext.evidence.program import Program
from gdbext.evidence.target import Thread

__all__ = ["host_failure", "uses_cuda"]

_LIBRARIES = re.compile(r"libcuda(rt)?[.-]|libc10_cuda|libcublas|libcudnn|libnvrtc")
_ABOUT_CUDA = re.compile(r"(?i:cuda|cublas|cudnn|gpu)|\bcu[A-Z]\w+\(")
_LONGEST_MESSAGE = 240
_OTHERS_KEPT = 4


def uses_cuda(program: Program) -> bool:
    modules = program.modules
    if any(_LIBRARIES.match(os.path.basename(module.path)) for module in modules.all):
        return True
    # The static runtime leaves no library's name behind where there is no driver for it to load.
    image = next((program.image_at(m.end - 1) for m in modules.all if modules.is_main(m)), None)
    return bool(image and image.elf and (image.elf.section(".nv_fatbin") or image.elf.section(".nvFatBinSegment")))


def host_failure(program: Program, thread: Thread, asked: bool) -> tuple[CudaFailure | None, list[str]]:
    """The failure, or else the logged errors that had nothing to do with this stop.

    `asked` says that the user wants CUDA's errors, so that at a breakpoint any of them is the answer.
    """
    number = thread.signal.number if thread.signal else None
    at_rest = number in (None, signal.SIGTRAP, signal.SIGSTOP, signal.SIGINT)
    if at_rest and not asked:
        return None, []
    log = read_driver_log(program)
    stack = stack_of(program, thread) if number == signal.SIGABRT else b""
    thrown = exception_texts(program, stack)
    asserted = abort_message(program) if stack else None
    last_words = [*(thrown or []), *filter(None, [asserted])]
    said = _first_mention("exception", thrown or []) or _first_mention("abort-message", [asserted or ""])
    # What was printed may be old news; an exception or an assertion says for itself why the program aborted.
    explained_otherwise = (thrown is not None or asserted) and not any(map(_about_cuda, last_words))
    if said is None and stack and not explained_otherwise and (log or uses_cuda(program) or not last_words):
        said = _first_mention("printed-text", printed_text(program, stack))

    entry = next((entry for entry in log if error_for(entry.code).sticky), None)
    if entry is None and said and said.error:
        entry = next((entry for entry in reversed(log) if entry.code == said.error.code), None)
    elif entry is None and log and at_rest:
        entry = log[0]
    elif entry is None and log and stack and not explained_otherwise:
        entry = log[-1] if last_words or aborts_on_cuda_result(program, thread) else None
    others = list(dict.fromkeys(_describe(other) for other in log if not entry or other.code != entry.code))
    if entry:
        message = said.message if said else _shortened(last_words[0]) if last_words else None
        said = CudaFailure("driver-log", error_for(entry.code), entry.call, message)
    if said is None:
        return None, others[-_OTHERS_KEPT:]
    return replace(said, others=tuple(others[-_OTHERS_KEPT:]), driver=_driver_version(program)), []


def _about_cuda(text: str) -> bool:
    """The names of the program, its files and its functions say nothing of why it aborted."""
    return bool(_ABOUT_CUDA.search(re.sub(r"\S*/\S*", "", text.rpartition("Assertion ")[2])))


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
