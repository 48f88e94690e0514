"""The last words of glibc's loader, in a process that it has refused to start. No signal is raised."""

from itertools import pairwise

from gdbext.evidence.targets.target import Target, read_words

__all__ = ["refused_file"]

_REFUSAL = b": CPU ISA level is lower than required"
_STACK_BYTES = 4096
_PATH_MAX = 4096


def refused_file(target: Target, sp: int) -> str | None:
    """The file that it refused for its x86-64 level.

    The message has gone to stderr in one `writev`, whose list of pieces is still just below the stack pointer."""
    words = read_words(target, sp - _STACK_BYTES, _STACK_BYTES // target.machine.word_size)
    pieces = list(pairwise(words))  # any of these may be a struct iovec
    for name, (text, size) in zip(pieces, pieces[2:], strict=False):
        if 0 <= size - len(_REFUSAL) <= 1 and name[1] < _PATH_MAX and target.read(text, len(_REFUSAL)) == _REFUSAL:
            return target.read(*name).decode(errors="surrogateescape")
    return None
