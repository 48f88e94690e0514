"""Where the functions of CUDA's driver and runtime are in the process."""

import os
import re
from typing import Dict, List, NamedTuple, Optional, Tuple

import gdb

__all__ = ["Library", "library_in", "symbol_at"]

_SHARED = re.compile(r"lib(cuda|cudart)(?:-\w+)?\.so")  # wheels add a hash to the name
_FUNCTION = re.compile(r"^\[ *\d+\] [Tt] (0x[0-9a-f]+) (\S+) ", re.MULTILINE)
_IN_EVERY_RUNTIME = "cudaPeekAtLastError"
_RUNTIME_INTERNAL = re.compile(r"libcudart_static_|__cudart|_ZN6cudart")
_RUNTIME_PUBLIC = re.compile(r"(__)?cuda[A-Z]")


class Library(NamedTuple):
    is_driver: bool
    functions: Dict[str, int]


def library_in(objfile: gdb.Objfile) -> Optional[Library]:
    path = objfile.filename or ""
    shared = _SHARED.match(os.path.basename(path))
    if objfile.owner or not (shared or _has_static_runtime(path)):
        return None
    listing = _execute('maint print msymbols -objfile "{}"'.format(re.sub(r'["\\]', r"\\\g<0>", path)))
    found = sorted((int(address, 16), name) for address, name in _FUNCTION.findall(listing))
    functions = {name: address for address, name in (found if shared else _runtime_among(found))}
    return Library(bool(shared and shared.group(1) == "cuda"), functions) if functions else None


def symbol_at(address: int) -> Optional[str]:
    found = re.match(r"(.+?) in section ", _execute(f"info symbol {address:#x}"))
    return found.group(1) if found and not re.search(r" \+ \d+$", found.group(1)) else None


def _has_static_runtime(path: str) -> bool:
    try:
        places = gdb.decode_line(_IN_EVERY_RUNTIME)[1] or ()
    except gdb.error:
        return False
    program = gdb.current_progspace().filename  # type: ignore[union-attr]
    return any(path == (gdb.solib_name(place.pc) or program) for place in places)


def _runtime_among(functions: List[Tuple[int, str]]) -> List[Tuple[int, str]]:
    """The functions of the statically linked CUDA runtime, out of all a file's functions in address order.

    The runtime is one object file, with its public functions between internal ones. That tells them from a user's
    function with a similar name, such as `cudaCheck`.
    """
    run: List[Tuple[int, str]] = []
    for address, name in functions:
        if _RUNTIME_INTERNAL.match(name) or (run and _RUNTIME_PUBLIC.match(name)):
            run.append((address, name))
        elif any(name == _IN_EVERY_RUNTIME for _, name in run):
            break
        else:
            run = []
    while run and not _RUNTIME_INTERNAL.match(run[-1][1]):
        run.pop()
    return run if any(name == _IN_EVERY_RUNTIME for _, name in run) else []


def _execute(command: str) -> str:
    """Only for a command that cannot fail: while the program runs, a failed one brings gdb's prompt back."""
    try:
        return gdb.execute(command, to_string=True) or ""
    except UnicodeError:
        return ""
