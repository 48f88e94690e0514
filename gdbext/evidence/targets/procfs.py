"""What Linux says about a thread on this machine, as proc(5) describes it. A thread may be gone at any time."""

import os

__all__ = ["in_mask", "proc_id_of", "read_proc", "start_ticks", "status_of", "threads_beside"]

_STAT_START_TIME = 19  # in /proc/PID/stat, counted from the field after the command's name


def read_proc(proc_id: int | str, name: str) -> str:
    """Empty if the thread is gone."""
    try:
        with open(f"/proc/{proc_id}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def status_of(proc_id: int | str) -> dict[str, list[str]]:
    """The words of each row. `NSpid` and `NStgid` have a number for each PID namespace, the thread's own last."""
    rows = (line.partition(":") for line in read_proc(proc_id, "status").split("\n"))
    status = {name: value.split() for name, _, value in rows if name}
    return {"NSpid": status["Pid"], "NStgid": status["Tgid"], **status} if status else {}


def start_ticks(process: int | str) -> int:
    """When it started, in clock ticks since the machine did."""
    return int(read_proc(process, "stat").rpartition(")")[2].split()[_STAT_START_TIME])


def in_mask(status: dict[str, list[str]], name: str, number: int) -> bool:
    """Whether a signal is in a mask such as `SigCgt`."""
    return bool(int(status.get(name, ["0"])[0], 16) >> (number - 1) & 1)


def threads_beside(proc_id: int) -> list[int]:
    """All the threads of that thread's process, by their numbers in the caller's PID namespace."""
    depth = len(status_of("self")["NSpid"])
    return [int(status["NSpid"][depth - 1]) for status in map(status_of, os.listdir(f"/proc/{proc_id}/task")) if status]


def proc_id_of(tracee: int) -> int:
    """A tracee's number in /proc, which is another in a PID namespace that has no /proc of its own."""
    own = status_of("self")
    depth = len(own["NSpid"])
    if depth == 1:
        return tracee
    from glob import iglob

    for proc_id in (int(os.path.basename(path)) for path in iglob("/proc/[0-9]*/task/*")):
        status = status_of(proc_id)
        if status.get("TracerPid") == own["Pid"] and status["NSpid"][depth - 1] == str(tracee):
            return proc_id
    raise ProcessLookupError(tracee)
