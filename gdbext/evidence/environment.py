"""The environment and the arguments of the process, from its own memory. They hold secrets: take care what is shown."""

import os
import re
import struct
from collections.abc import Iterator

from gdbext.elf.symbols import symbol_tables
from gdbext.evidence.code.program import Program
from gdbext.evidence.targets.target import AT_ENTRY, AT_EXECFN, AT_PLATFORM, Origin, Target, read_words

__all__ = ["arguments_of", "environment_of"]

_AT_RANDOM = 25
_LAST_AUXV_KEY = 63
_STT_OBJECT = 1
_C_LIBRARY = re.compile(r"libc\.so(\.\d+)*|libc-[\d.]+\.so|(ld-musl-|libc\.musl-).*")
_PAGE = 4096
_MAX_VARIABLES = 1 << 14
_MAX_STRING_BYTES = 32 * _PAGE  # the kernel's MAX_ARG_STRLEN
_MAX_PAGES = 1024


def environment_of(program: Program) -> dict[str, str]:
    """As `getenv` would find it now; where the C library's `environ` is out of reach, as the process started."""
    target = program.target
    if target.origin in (Origin.FILE, Origin.TEXT):
        return {}
    pointers = _current(program)
    variables: dict[str, str] = {}
    for text in _strings(target, _initial(target)[1] if pointers is None else pointers):
        name, equals, value = os.fsdecode(text).partition("=")
        if name and equals:
            variables.setdefault(name, value)
    return variables


def arguments_of(target: Target) -> list[str]:
    return [os.fsdecode(text) for text in _strings(target, list(filter(None, _initial(target)[0])))]


def _current(program: Program) -> list[int] | None:
    target, modules = program.target, program.modules
    entry = target.auxv.get(AT_ENTRY, 0)
    # A program that names `environ` holds the only live copy, by a copy relocation or by static linking.
    places = [entry, *(m.start for m in modules.all if _C_LIBRARY.fullmatch(os.path.basename(m.path)))]
    address = next(filter(None, (_environ_in(program, place) for place in places)), None)
    value = read_words(target, address, 1) if address else []
    if not value:
        return None
    if value[0]:
        return _array(target, value[0])
    # Null is what `clearenv` leaves. It is also the C library's unused copy, if the program's could not be looked for.
    main = program.image_at(entry)
    return [] if main and main.verified and not modules.is_loader(main.module) else None


def _environ_in(program: Program, place: int) -> int | None:
    image = program.image_at(place)
    if image is None or image.elf is None:
        return None
    # Any program may have an `environ` of its own in the full table; the dynamic one is the C library's.
    for table in reversed(symbol_tables(image.elf)):
        symbol = table.named("__environ") or (table.named("environ") if table.dynamic else None)
        if symbol and symbol.type == _STT_OBJECT:
            return image.bias + symbol.address
    return None


def _array(target: Target, address: int) -> list[int] | None:
    pointers: list[int] = []
    size = target.machine.word_size
    while len(pointers) < _MAX_VARIABLES:
        at = address + len(pointers) * size
        words = read_words(target, at, (_PAGE - at % _PAGE) // size)
        if not words:
            return None
        if 0 in words:
            return pointers + words[: words.index(0)]
        pointers += words
    return pointers


def _initial(target: Target) -> tuple[list[int], list[int]]:
    """argv and envp. The stack starts as argc, argv, 0, envp, 0, auxv; these entries of auxv point above that."""
    for key in (key for key in (_AT_RANDOM, AT_PLATFORM, AT_EXECFN) if target.auxv.get(key)):
        for words in _below(target, target.auxv[key]):
            entry = next((at for at in range(len(words) - 1) if words[at : at + 2] == (key, target.auxv[key])), None)
            if entry is not None and (pointers := _before_auxv(words, entry)) is not None:
                return pointers[0][:_MAX_VARIABLES], pointers[1][:_MAX_VARIABLES]
    return [], []


def _below(target: Target, address: int) -> Iterator[tuple[int, ...]]:
    """Ever more of the words that lead up to `address`."""
    size = target.machine.word_size
    start, data, step = address // size * size, b"", _PAGE
    while len(data) < _MAX_PAGES * _PAGE and step >= _PAGE:
        lower = (start - step) // _PAGE * _PAGE
        more = target.read(lower, start - lower) if lower > 0 else b""
        if len(more) < start - lower:
            step //= 4
            continue
        start, data, step = lower, more + data, step * 2
        yield struct.unpack(f"{target.order}{len(data) // size}{'Q' if size == 8 else 'I'}", data)


def _before_auxv(words: tuple[int, ...], entry: int) -> tuple[list[int], list[int]] | None:
    """Only argc tells where the arguments end: `unsetenv` leaves further nulls, and programs write some into argv."""
    while entry >= 2 and 0 < words[entry - 2] <= _LAST_AUXV_KEY:
        entry -= 2
    argc = next((at for at in range(entry - 1, -1, -1) if 0 < words[at] < entry - at), None)
    if argc is None:
        return None
    end = argc + 1 + words[argc]
    rest = words[end:entry]
    sound = len(rest) > 1 and rest[0] == rest[-1] == 0
    return (list(words[argc + 1 : end]), list(rest[1 : rest.index(0, 1)])) if sound else None


def _strings(target: Target, pointers: list[int]) -> Iterator[bytes]:
    """Neighbouring pages are read together, since each read is a round trip to a remote target."""
    pages: dict[int, bytes] = {}
    runs: list[range] = []
    for page in sorted({pointer // _PAGE for pointer in pointers})[-_MAX_PAGES:]:
        first = runs.pop().start if runs and runs[-1].stop == page else page
        runs.append(range(first, page + 1))
    for run in runs:
        data = target.read(run.start * _PAGE, len(run) * _PAGE)
        pages.update((run.start + at // _PAGE, data[at : at + _PAGE]) for at in range(0, len(data), _PAGE))
    budget = _MAX_PAGES * _PAGE
    for pointer in pointers:
        text = b""
        while len(text) <= min(_MAX_STRING_BYTES, budget):
            page, offset = divmod(pointer + len(text), _PAGE)
            if page not in pages and len(pages) < 2 * _MAX_PAGES:
                pages[page] = target.read(page * _PAGE, _PAGE)
            part, terminated, _ = pages.get(page, b"")[offset:].partition(b"\0")
            text += part
            if terminated:
                yield text
            if terminated or not part:
                break
        budget -= len(text)
