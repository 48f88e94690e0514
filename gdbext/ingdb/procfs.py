"""What Linux says about a thread of a local process, as proc(5) describes it. A thread may be gone at any time."""

import mmap
import re
from typing import List

__all__ = ["ancestors", "blocks", "has_ended", "is_suspended", "may_use_cuda", "survives", "system_call"]


def survives(thread_id: int, number: int) -> bool:
    """Whether the signal has a handler or is ignored."""
    return _in_mask(thread_id, "SigCgt", number) or _in_mask(thread_id, "SigIgn", number)


def blocks(thread_id: int, number: int) -> bool:
    return _in_mask(thread_id, "SigBlk", number)


def is_suspended(thread_id: int) -> bool:
    return "\nState:\tT" in _read(thread_id, "status")


def has_ended(thread_id: int) -> bool:
    return not re.search(r"^State:\t[^ZX]", _read(thread_id, "status"), re.MULTILINE)


def ancestors(pid: int) -> List[int]:
    parent = re.search(r"^PPid:\s*([1-9]\d*)", _read(pid, "status"), re.MULTILINE)
    return [int(parent.group(1)), *ancestors(int(parent.group(1)))] if parent else []


def may_use_cuda(pid: int) -> bool:
    """A static runtime that found no driver leaves no library behind, but it holds the name that it looked for."""
    if re.search(r"/libcuda(rt)?[.-]", _read(pid, "maps")):
        return True
    try:
        with open(f"/proc/{pid}/exe", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as program:
            return program.find(b"libcuda.so") >= 0
    except (OSError, ValueError):
        return False


def system_call(thread_id: int) -> List[int]:
    """The number and the first argument of the call at which a thread is stopped."""
    return [int(word, 0) for word in _read(thread_id, "syscall").split()[:2] if word != "running"]


def _in_mask(thread_id: int, name: str, number: int) -> bool:
    mask = re.search(rf"^{name}:\s*(\w+)", _read(thread_id, "status"), re.MULTILINE)
    return bool(mask and int(mask.group(1), 16) >> (number - 1) & 1)


def _read(thread_id: int, name: str) -> str:
    try:
        with open(f"/proc/{thread_id}/{name}", encoding="latin-1") as file:
            return file.read()
    except OSError:
        return ""
