"""The calls of ptrace(2) and prctl(2) that `gdbext run` makes, by the numbers in the kernel's headers."""

import ctypes
import os
import signal
import struct

from gdbext.elf.core import NT_PRFPREG, NT_PRSTATUS, SIGINFO, Siginfo

__all__ = [
    "ALL_CHILDREN",
    "EVENT_EXIT",
    "EVENT_STOP",
    "allow_tracers_below",
    "detach",
    "die_with_parent",
    "exit_status",
    "interrupt",
    "keep_stopped",
    "register_sets",
    "resume",
    "seize",
    "siginfo",
]

ALL_CHILDREN = 0x40000000  # __WALL, for waitpid
EVENT_EXIT, EVENT_STOP = 6, 128

_CONT, _DETACH, _GETEVENTMSG, _GETSIGINFO, _GETREGSET, _SEIZE = 7, 17, 0x4201, 0x4202, 0x4204, 0x4206
_INTERRUPT, _LISTEN = 0x4207, 0x4208
_O_TRACEFORK, _O_TRACEVFORK, _O_TRACECLONE, _O_TRACEEXIT = 2, 4, 8, 1 << EVENT_EXIT
_PR_SET_PDEATHSIG, _PR_SET_PTRACER = 1, 0x59616D61
_NT_X86_XSTATE, _NT_ARM_VFP, _NT_ARM_TLS, _NT_ARM_SVE, _NT_ARM_PAC_MASK = 0x202, 0x400, 0x401, 0x405, 0x406
_REGISTER_SETS = (NT_PRSTATUS, NT_PRFPREG, _NT_X86_XSTATE, _NT_ARM_VFP, _NT_ARM_TLS, _NT_ARM_SVE, _NT_ARM_PAC_MASK)
_LARGEST_REGISTER_SET = 1 << 17
_SIGINFO_BYTES = 128

_libc = ctypes.CDLL(None, use_errno=True)
_ptrace = _libc.ptrace
_ptrace.restype, _ptrace.argtypes = ctypes.c_long, (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def seize(pid: int) -> None:
    """Traces the process, and all that it starts. Unlike PTRACE_ATTACH this sends no SIGSTOP, now or to a new child."""
    _checked(_SEIZE, pid, 0, _O_TRACEFORK | _O_TRACEVFORK | _O_TRACECLONE | _O_TRACEEXIT)


# These four fail only for a thread that has just been killed, which waitpid will report.
def resume(thread: int, signal_number: int = 0) -> None:
    _ptrace(_CONT, thread, 0, signal_number)


def keep_stopped(thread: int) -> None:
    """Until SIGCONT, as without a tracer."""
    _ptrace(_LISTEN, thread, 0, 0)


def interrupt(thread: int) -> None:
    _ptrace(_INTERRUPT, thread, 0, 0)


def detach(thread: int) -> None:
    _ptrace(_DETACH, thread, 0, 0)


def exit_status(thread: int) -> int:
    """At EVENT_EXIT, in the form that waitpid gives."""
    status = ctypes.c_ulong()
    _checked(_GETEVENTMSG, thread, 0, ctypes.addressof(status))
    return status.value


def siginfo(thread: int) -> Siginfo:
    data = ctypes.create_string_buffer(_SIGINFO_BYTES)
    _checked(_GETSIGINFO, thread, 0, ctypes.addressof(data))
    head = SIGINFO[struct.calcsize("P")]
    number, code, address = struct.unpack_from(head + "P", data)
    return Siginfo(number, code, address, struct.unpack_from(head + "i", data)[-1])


def register_sets(thread: int) -> dict[int, bytes]:
    """Those that the machine has, by note type."""
    found, data = {}, ctypes.create_string_buffer(_LARGEST_REGISTER_SET)
    for kind in _REGISTER_SETS:
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(data), len(data))  # struct iovec
        if _ptrace(_GETREGSET, thread, kind, ctypes.addressof(vector)) == 0:
            found[kind] = data.raw[: vector[1]]
    return found


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def allow_tracers_below(pid: int) -> None:
    """Yama otherwise lets only its ancestors trace a process."""
    _prctl(_PR_SET_PTRACER, pid)


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _checked(request: int, thread: int, address: int, data: int) -> None:
    if _ptrace(request, thread, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
