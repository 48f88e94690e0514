"""The CUDA errors that a piece of text reports: by name, by NVIDIA's message or by number."""

import re
import string
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from gdbext.cuda.errors import CudaError, ErrorMessage, error_named, error_numbered, messages

__all__ = ["Mention", "mentions_in"]

# How far apart the parts of one report may be. Trackers fold whole logs into one line, so a line is no bound.
_REACH = 240

_NAME = re.compile(r"\b(?:CUDA_ERROR_[A-Z_]{1,60}|cudaError[A-Z][A-Za-z]{1,60})\b")
# A name in source code, or in the hint that PyTorch adds after the error itself.
_NOT_A_REPORT = re.compile(r"(?:[=!]= ?|\bcase |\breturn |Search for .)(?:cudaError(?:_t)?::)?\Z")
_FUNCTION = r"\bcu(?:da)?(?!Error|Success|Check|Safe|Assert|GetError)[A-Z][A-Za-z0-9]?[a-z]\w{1,60}"
_CALL = re.compile(rf"(?<![/.]){_FUNCTION}\b(?!\.[a-z])")
_NUMBER = re.compile(
    r"(?:(?i:(?<![a-z/])cuda[ _]?(?:(?:runtime|driver|api|kernel) ){0,2}(?:error(?:_t)?|failure)|\bCUresult)"
    rf"|{_FUNCTION}(?:\(\))?:? (?:failed with (?:error|status|code)|returned(?: error)?))"
    r"(?i:[ :=(\[#]{1,4}(?:code|number|no\.))?[ :=(\[#]{1,4}(?P<number>[1-9][0-9]{0,2})(?![\w/-]|[.:,][0-9])"
)
_CUE = re.compile(
    r"(?i:(?<![a-z/.-])cuda[ _]?(?:(?:runtime|driver|api|kernel|call) ){0,2}(?:err|fail|exception|check|assert))"
    rf"|\bCUDA:? \Z|(?i:\bgpu ?assert)|\bcheckCudaErrors|(?<![/.]){_FUNCTION}\b(?!\.[a-z])"
)
# `str.lower` can change the length of other scripts, and with it every offset.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Mention:
    error: CudaError
    call: str | None
    """The CUDA function that reported it."""
    line: str
    """The line, or the part of a very long one that is near the error."""


class _Hit(NamedTuple):
    start: int
    end: int
    error: CudaError


def mentions_in(text: str) -> list[Mention]:
    """In order of appearance. A line that gives one error in several ways counts once."""
    found: list[Mention] = []
    for line in text.splitlines():
        last_seen: dict[int, int] = {}
        for hit in _hits(line):
            if hit.start - last_seen.get(hit.error.code, -_REACH) >= _REACH:
                last_seen[hit.error.code] = hit.start
                found.append(Mention(hit.error, _call(line, hit), _around(line, hit).strip()))
    return found


def _hits(line: str) -> list[_Hit]:
    """A name decides between errors that share a message. Words overrule a number, which may be from before 10.1."""
    names = list(_by_name(line))
    worded = names + [
        hit for hit in _by_message(line) if all(_words(name) != _words(hit) for name in _near(names, hit))
    ]
    worded.sort(key=_start)
    return sorted(worded + [hit for hit in _by_number(line) if not _near(worded, hit)], key=_start)


def _start(hit: _Hit) -> int:
    return hit.start


def _near(hits: list[_Hit], hit: _Hit) -> list[_Hit]:
    return hits[bisect_left(hits, hit.start - _REACH, key=_start) : bisect_left(hits, hit.end + _REACH, key=_start)]


def _words(hit: _Hit) -> str:
    return _message_by_code().get(hit.error.code, "")


@cache
def _message_by_code() -> dict[int, str]:
    return {message.error.code: message.text for message in messages()}


def _by_name(line: str) -> Iterator[_Hit]:
    for match in _NAME.finditer(line):
        error = error_named(match[0])
        if error and not _NOT_A_REPORT.search(line, max(0, match.start() - 30), match.start()):
            yield _Hit(*match.span(), error)


def _by_number(line: str) -> Iterator[_Hit]:
    return (_Hit(*match.span(), error_numbered(int(match["number"]))) for match in _NUMBER.finditer(line))


def _by_message(line: str) -> Iterator[_Hit]:
    pattern, by_text = _message_index()
    for match in pattern.finditer(line.translate(_LOWER)):
        message = by_text[match[0]]
        hit = _Hit(*match.span(), message.error)
        if message.distinctive or _is_from_cuda(line, hit, message):
            yield hit


def _is_from_cuda(line: str, hit: _Hit, message: ErrorMessage) -> bool:
    # The C library has some of the same words, with a capital: "Invalid argument".
    if not line.startswith(message.text, hit.start):
        return False
    before = _CUE.search(line, max(0, hit.start - _REACH), hit.start)
    return bool(before or _CUE.search(line, hit.end, hit.end + _REACH))


@cache
def _message_index() -> tuple[re.Pattern[str], dict[str, ErrorMessage]]:
    by_text = {message.text.lower().rstrip("."): message for message in reversed(messages())}
    longest_first = sorted(by_text, key=len, reverse=True)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, longest_first))})(?![a-z])"), by_text


def _call(line: str, hit: _Hit) -> str | None:
    """The nearest one, leaving out those that are part of a message."""
    calls = _CALL.finditer(line, max(0, hit.start - _REACH), hit.end + _REACH)
    named = [call for call in calls if call[0] not in _words(hit)]
    return min(named, key=lambda call: abs(call.start() - hit.start))[0] if named else None


def _around(line: str, hit: _Hit) -> str:
    return line[max(0, hit.start - _REACH) : hit.end + _REACH]
