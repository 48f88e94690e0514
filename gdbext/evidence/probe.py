"""Recognises a probe: an instruction that a program tries, under a handler of its own, to learn whether it runs.

The caller decides, not the function's name: the same function is a real crash when it is called without the handler.
"""

import re
import signal
from collections.abc import Mapping
from enum import Enum, auto
from itertools import islice, takewhile
from typing import NamedTuple

from gdbext.elf.symbols import function_at
from gdbext.evidence.code.calls import named_calls
from gdbext.evidence.code.program import Function, Program
from gdbext.evidence.platforms import platform
from gdbext.evidence.targets.core import CoreTarget
from gdbext.evidence.targets.procfs import in_mask, status_of
from gdbext.evidence.targets.target import Frame, Target, read_words
from gdbext.isa.instruction import Flow

__all__ = ["ProbeGuard", "guard_around", "handler_waiting"]

_INSTALLS = r"_*(libc_|sysv_|bsd_)?(sigaction|signal)"
_SAVES_CONTEXT = r"_*(sig)?setjmp"
_JUMPS_BACK = r"_*(libc_)?(sig)?longjmp(_chk)?"
_DIES = r"abort|_?exit|_Exit|raise|kill|pthread_kill"
_LOADS_SIGILL = r"(c\.)?(mov|push|li)[\w.]* +(\w+, ?)?[$#]?(0x)?4(,%\w+|,\(%esp\))?"
_MAX_LOOKED_AT = 32
_LONGEST_HELPER_BYTES = 2048
_CALLERS = 2
_LONGEST_PROBE = 32
"""Instructions. A test framework also runs code between `signal` and `longjmp`, but its tests do real work."""
_STACK_WORDS = 32
_LINK_REGISTERS = ("x30", "lr", "ra")


class ProbeGuard(NamedTuple):
    """Code around an instruction that is ready to survive its fault."""

    function: str
    """By name or address."""
    installs: bool
    """It is also seen to install a handler for SIGILL."""


class _Conduct(Enum):
    JUMPS_BACK = auto()
    STEPS_OVER = auto()
    DIES = auto()


def handler_waiting(target: Target) -> bool | None:
    """Whether a SIGILL at pc is still to reach a handler. A core of the kernel's or qemu's shows that it did not."""
    if isinstance(target, CoreTarget) and not target.core.by_gcore:
        return False
    status = status_of(target.proc_id) if target.proc_id else None
    return in_mask(status, "SigCgt", signal.SIGILL) if status else None


def guard_around(
    program: Program, pc: int, sp: int | None, registers: Mapping[str, int], frames: list[Frame] | None = None
) -> ProbeGuard | None:
    function = program.function_at(pc) if program.decodable else None
    if function is None:
        return None
    chain = [function]
    if len(function.instructions) <= _LONGEST_PROBE:
        callers = [frame.pc for frame in frames[1:]] if frames else _return_address(program, function, sp, registers)
        chain += filter(None, (program.function_at(address - 1) for address in callers[:_CALLERS]))
    # A probe written in assembly often has no bounds, but a caller's must be known for its calls to be.
    chain[1:] = takewhile(lambda link: link.extent.bounds != "window", chain[1:])
    saver = next((link for link in chain if _calls_any(program, link, _SAVES_CONTEXT)), None)
    for link in chain:
        helpers = _local_callees(program, link) if link is saver else []
        if any(_calls_any(program, part, _INSTALLS) for part in (link, *helpers)):
            # The handler is among the functions whose address is taken here.
            taken = [i.reference for part in (link, *helpers) for i in part.instructions if i.reference]
            conduct = {_conduct(program, handler) for handler in _functions_at(program, taken)}
            steps_over = _Conduct.STEPS_OVER in conduct and _Conduct.DIES not in conduct
            jumps_back = saver and (_Conduct.JUMPS_BACK in conduct or not conduct)
            # An interpreter's loop has just such a handler, for SIGINT.
            for_sigill = any(
                re.fullmatch(_LOADS_SIGILL, i.text or "") for part in (link, *helpers) for i in part.instructions
            )
            return ProbeGuard(_name(saver or link), installs=for_sigill) if steps_over or jumps_back else None
    return ProbeGuard(_name(saver), installs=False) if saver else None


def _name(function: Function) -> str:
    return function.extent.name or hex(function.extent.start)


def _return_address(program: Program, function: Function, sp: int | None, registers: Mapping[str, int]) -> list[int]:
    """Without a backtrace, the caller is known by an address within a function that calls this very one."""
    linked = [registers[name] for name in _LINK_REGISTERS if name in registers]
    home = program.modules.at(function.extent.start)
    for word in [*linked, *read_words(program.target, sp or 0, _STACK_WORDS)]:
        caller = program.function_at(word - 1) if home and home.holds(word) and program.is_code(word) else None
        if caller and any(i.target == function.extent.start and i.flow is Flow.CALL for i in caller.instructions):
            return [word]
    return []


def _local_callees(program: Program, function: Function) -> list[Function]:
    targets = dict.fromkeys(i.target for i in function.instructions if i.flow is Flow.CALL)
    return _functions_at(program, [target for target in targets if target and not program.stub_slot(target)])


def _functions_at(program: Program, addresses: list[int]) -> list[Function]:
    extents = (program.extent_at(address) for address in addresses[:_MAX_LOOKED_AT])
    small = (e for e in extents if e and e.start in addresses and e.end - e.start <= _LONGEST_HELPER_BYTES)
    return [function for extent in small if (function := program.function_at(extent.start))]


def _calls_any(program: Program, function: Function, names: str) -> bool:
    called = [name for _, name in named_calls(program, function)]
    # musl's setjmp and longjmp have symbols without a size, and no unwind entries.
    if (image := program.image_at(function.extent.start)) and (elf := image.elf):
        starts = (i.target - image.bias for i in function.instructions if i.flow is Flow.CALL and i.target)
        called += (found[0] for start in islice(starts, _MAX_LOOKED_AT) if (found := function_at(elf, start, start)))
    return any(re.fullmatch(names, name) for name in called)


def _conduct(program: Program, handler: Function) -> _Conduct | None:
    if _calls_any(program, handler, _JUMPS_BACK):
        return _Conduct.JUMPS_BACK
    if _calls_any(program, handler, _DIES):
        return _Conduct.DIES
    saved_pc = platform(program.target.machine.name).saved_pc_operand
    return (
        _Conduct.STEPS_OVER
        if saved_pc and any(re.search(saved_pc, i.text or "") for i in handler.instructions)
        else None
    )
