"""Backtraces from `gdb -batch`, for a core that is read outside gdb. gdbext has no unwinder of its own."""

import json
import os
import shutil
import subprocess

from gdbext.errors import SetupError
from gdbext.evidence.code.program import Program
from gdbext.evidence.targets.target import Debugger, Frame, Thread

__all__ = ["BatchGdb"]

_TIMEOUT_SECONDS = 300
_MAX_FRAMES = 128
_MEANT_FOR_THE_USERS_PROGRAM = ("PYTHONPATH", "PYTHONHOME", "PYTHONWARNINGS", "LD_PRELOAD")
_MARK = "gdbext frames: "
# Demangling is off because it takes most of gdb's time on a large library. auto-load and debuginfod are off so that
# nothing that a core names is run or fetched.
_SETTINGS = (
    "set demangle-style none",
    "set auto-load off",
    "set debuginfod enabled off",
    "set print frame-arguments none",
    "set auto-solib-add off",
    "set backtrace past-main on",
    f"set libthread-db-search-path {os.devnull}",
)
_SCRIPT = f"""
import json, os, re
if os.environ["GDBEXT_SYSROOT"]:
    gdb.execute("set sysroot " + os.environ["GDBEXT_SYSROOT"])
    gdb.execute("set solib-search-path " + os.environ["GDBEXT_SYSROOT"])
found, loaded = [], {{None}}


def walk():
    # gdb unwinds through a library only once it has read its symbols. Reading them all would take seconds.
    del found[:]
    frame = gdb.newest_frame()
    while frame and len(found) < {_MAX_FRAMES}:
        library = gdb.solib_name(frame.pc())
        if library not in loaded:
            loaded.add(library)
            gdb.execute("sharedlibrary " + re.sub("[^A-Za-z0-9/_-]", ".*", library) + "$")
            return walk()
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            found.append([frame.pc(), frame.name(), frame.type() == gdb.SIGTRAMP_FRAME])
        frame = frame.older()


for thread in gdb.selected_inferior().threads():
    if str(thread.ptid[1] or thread.ptid[0]) == os.environ["GDBEXT_THREAD"]:
        try:
            thread.switch()
            walk()
        except (gdb.error, UnicodeError):
            pass
print("\\n{_MARK}" + json.dumps(found))
"""


class BatchGdb(Debugger):
    def __init__(self, core: str, program: Program, gdb: str | None = None) -> None:
        self._core = core
        self._program = program
        self._frames: dict[int, list[Frame] | None] = {}
        names = ("gdb", "gdb-multiarch")
        native = program.target.machine.name.replace("i386", "x86_64") == os.uname().machine
        gdb = gdb or next(filter(None, map(shutil.which, names if native else names[::-1])), None)
        if gdb is None:
            raise SetupError("--backtrace needs gdb, which is not on PATH", "Install gdb, or leave the option out.")
        self._gdb = gdb

    def frames(self, thread: Thread) -> list[Frame] | None:
        if thread.id not in self._frames:
            frames = [Frame(*row) for row in self._ask(thread.id)]
            self._frames[thread.id] = frames if frames and frames[0].pc == thread.pc else None
        return self._frames[thread.id]

    def _ask(self, thread_id: int) -> list[tuple[int, str | None, bool]]:
        program = self._program
        main = next((program.image_at(m.end - 1) for m in program.modules.all if program.modules.is_main(m)), None)
        # Names from a core reach gdb as arguments only, never inside a command, where they could inject one.
        command = [self._gdb, "-nx", "-batch", *(word for setting in _SETTINGS for word in ("-iex", setting))]
        command += [f"--core={self._core}", *([f"--se={main.elf.path}"] if main and main.elf else [])]
        command += ["-ex", f"python exec({_SCRIPT!r})"]
        sysroot = os.path.abspath(program.search.sysroot) if program.search.sysroot else ""
        environment = {name: value for name, value in os.environ.items() if name not in _MEANT_FOR_THE_USERS_PROGRAM}
        environment |= {"GDBEXT_SYSROOT": sysroot, "GDBEXT_THREAD": str(thread_id), "DEBUGINFOD_URLS": ""}
        try:
            done = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired):
            return []
        _, mark, answer = done.stdout.decode(errors="replace").rpartition("\n" + _MARK)
        try:
            return list(json.loads(answer.partition("\n")[0])) if mark else []
        except ValueError:
            return []
