"""Recognises a probe: an instruction that a program tries, under a handler of its own, to learn whether it runs.

The caller decides, not the function's name: the same function is a real crash when it is called without the handler.
"""

import re
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gdbext.elf.relocations import imported_at
from gdbext.evidence.core import CoreTarget
from gdbext.evidence.program import Function, Program
from gdbext.evidence.target import Frame, Origin, Target, read_words
from gdbext.isa.instruction import Flow

__all__ = ["Guard", "guard_around", "handler_waiting"]

_INSTALLS = re.compile(r"_*(libc_|sysv_|bsd_)?(sigaction|signal)")
_SAVES_CONTEXT = re.compile(r"_*(sig)?setjmp")
_CALLERS = 2
_LONGEST_PROBE = 32
"""Instructions. A test framework also runs code between `signal` and `longjmp`, but its tests do real work."""
_STACK_WORDS = 32
_LINK_REGISTERS = ("x30", "lr", "ra")


class Guard(NamedTuple):
    """What the code around an instruction does to survive it."""

    function: str
    """By name or address."""
    installs: bool
    """It installs a signal handler."""
    saves: bool
    """It calls setjmp, for the handler to jump back to. Without this, it puts the old handler back afterwards."""


def handler_waiting(target: Target) -> bool | None:
    """Whether a SIGILL at pc is still to reach a handler. A core of the kernel's or qemu's shows that it did not."""
    if isinstance(target, CoreTarget) and not target.core.by_gcore:
        return False
    if target.origin is not Origin.PROCESS:
        return None
    try:
        status = Path(f"/proc/{target.pid}/status").read_text(errors="replace")
    except OSError:
        return None
    caught = re.search(r"^SigCgt:\s*(\w+)$", status, re.MULTILINE)
    return bool(int(caught[1], 16) & 1 << (signal.SIGILL - 1)) if caught else None


def guard_around(
    program: Program, pc: int, sp: int | None, registers: Mapping[str, int], frames: list[Frame] | None = None
) -> Guard | None:
    function = program.function_at(pc) if program.decodable else None
    if function is None:
        return None
    sites = [pc]
    if len(function.instructions) <= _LONGEST_PROBE:
        callers = [frame.pc for frame in frames[1:]] if frames else _return_address(program, function, sp, registers)
        sites += [address - 1 for address in callers[:_CALLERS]]
    installed = False
    guard = None
    for site in sites:
        around = function if site == pc else program.function_at(site)
        if around is None or around.extent.bounds == "window":
            break
        calls = list(_calls(program, around))
        installs = [address for address, name in calls if _INSTALLS.fullmatch(name)]
        installed = installed or bool(installs)
        saves = any(_SAVES_CONTEXT.fullmatch(name) for _, name in calls)
        if guard is None and (saves or (installs and min(installs) < site < max(installs))):
            guard = Guard(around.extent.name or hex(around.extent.start), installed, saves)
    return guard._replace(installs=installed) if guard else None


def _return_address(program: Program, function: Function, sp: int | None, registers: Mapping[str, int]) -> list[int]:
    """Without a backtrace, the caller is known by an address within a function that calls this very one."""
    linked = [registers[name] for name in _LINK_REGISTERS if name in registers]
    home = program.modules.at(function.extent.start)
    for word in [*linked, *read_words(program.target, sp or 0, _STACK_WORDS)]:
        caller = program.function_at(word - 1) if home and word in home and program.is_code(word) else None
        if caller and any(i.target == function.extent.start and i.flow is Flow.CALL for i in caller.instructions):
            return [word]
    return []


def _calls(program: Program, function: Function) -> Iterator[tuple[int, str]]:
    """Where the function calls a named one, directly or through the linkage table."""
    extent = function.extent
    image = program.image_at(extent.start)
    slots: dict[int, int] = {}
    for call in function.instructions:
        leaves = call.flow is Flow.JUMP and not extent.start <= (call.target or 0) < extent.end
        if call.address is None or not (call.flow is Flow.CALL or leaves):
            continue
        if slot := call.slot or (call.target and program.stub_slot(call.target)):
            slots[call.address] = slot
        elif call.target and (callee := program.extent_at(call.target)) and callee.name and callee.start == call.target:
            yield call.address, callee.name
        elif call.target and (stub := program.target.debugger.symbol(call.target)) and stub[1] == call.target:
            yield call.address, stub[0].partition("@")[0]
    if image and image.elf:
        names = imported_at(image.elf, {slot - image.bias for slot in slots.values()})
        yield from ((at, names[slot - image.bias]) for at, slot in slots.items() if slot - image.bias in names)
