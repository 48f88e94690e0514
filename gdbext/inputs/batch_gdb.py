"""Backtraces from `gdb -batch`, for a core that is read outside gdb. gdbext has no unwinder of its own.

gdb would take any file of the right name, and without a file it guesses at frames. So it is left to find no symbols
itself: it asks about each frame's address, and gets the file that gdbext has checked, or is told to stop.
"""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress

from gdbext.elf.debug_file import dwarf_holder, supplement
from gdbext.elf.file import ElfFile
from gdbext.errors import SetupError
from gdbext.evidence.code.image import Image
from gdbext.evidence.code.modules import Module
from gdbext.evidence.code.program import Program
from gdbext.evidence.targets.target import Debugger, Frame, Thread

__all__ = ["BatchGdb"]

_TIMEOUT_SECONDS = 300
_MAX_FRAMES = 128
_MEANT_FOR_THE_USERS_PROGRAM = ("PYTHONPATH", "PYTHONHOME", "PYTHONWARNINGS", "LD_PRELOAD")
_MARK = "gdbext asks: "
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
import json, os
found, answers = [], os.fdopen(os.dup(0))


def ask(question):
    os.write(1, ("\\n{_MARK}" + json.dumps(question) + "\\n").encode())
    return json.loads(answers.readline())


def walk():
    del found[:]
    frame = gdb.newest_frame()
    while frame and len(found) < {_MAX_FRAMES}:
        answer = ask(frame.pc())
        if answer == "stop":
            return found.append([frame.pc(), None, False])
        if answer:
            gdb.execute(answer)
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
ask(found)
"""


class BatchGdb(Debugger):
    def __init__(self, core: str, program: Program, gdb: str | None = None, seconds: int = _TIMEOUT_SECONDS) -> None:
        self._core, self._seconds = core, seconds
        self._program = program
        self._frames: dict[int, list[Frame] | None] = {}
        self.stopped_in: dict[int, Image] = {}
        """By thread, the file for want of which its stack ends early."""
        names = ("gdb", "gdb-multiarch")
        native = program.target.machine.name.replace("i386", "x86_64") == os.uname().machine
        gdb = gdb or next(filter(None, map(shutil.which, names if native else names[::-1])), None)
        if gdb is None:
            raise SetupError("--backtrace needs gdb, which is not on PATH", "Install gdb, or leave the option out.")
        self._gdb = gdb

    def frames(self, thread: Thread) -> list[Frame] | None:
        if thread.id not in self._frames:
            frames = []
            with suppress(OSError, ValueError), tempfile.TemporaryDirectory() as folder:
                frames = self._walk(thread.id, folder)
            self._frames[thread.id] = frames if frames and frames[0].pc == thread.pc else None
        return self._frames[thread.id]

    def _walk(self, thread_id: int, folder: str) -> list[Frame]:
        program = self._program
        main = next((program.image_at(m.end - 1) for m in program.modules.all if program.modules.is_main(m)), None)
        # Names from a core never reach gdb inside a command, where they could inject one: it gets links to the files.
        settings = [*_SETTINGS, f"set sysroot {folder}/empty", f"set debug-file-directory {folder}"]
        command = [self._gdb, "-nx", "-batch", *(word for setting in settings for word in ("-iex", setting))]
        command += [f"--core={self._core}", "-ex", f"python exec({_SCRIPT!r})"]
        if main and main.elf:  # not its symbols: in some of qemu's cores, gdb cannot tell where a PIE was loaded
            command.append(f"--exec={main.elf.path}")
        given: set[Module] = set()
        environment = {name: value for name, value in os.environ.items() if name not in _MEANT_FOR_THE_USERS_PROGRAM}
        environment |= {"GDBEXT_THREAD": str(thread_id), "DEBUGINFOD_URLS": ""}

        def answer(pc: int) -> str | None:
            image = program.image_at(pc)
            # qemu's loader list names the vDSO, which is no file, and which gdb reads from the core.
            if image is None or image.module in given or image.module.path.startswith(("linux-vdso", "linux-gate")):
                return None
            if image.elf is None:
                self.stopped_in[thread_id] = image
                return "stop"
            given.add(image.module)
            link = self._link(image.elf, folder, str(len(given)))
            return f"add-symbol-file {json.dumps(link, ensure_ascii=False)} -o {image.bias % (1 << 64):#x}"

        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as gdb:
            assert gdb.stdin and gdb.stdout
            timer = threading.Timer(self._seconds, gdb.kill)
            timer.start()
            try:
                for line in (line for line in gdb.stdout if line.startswith(_MARK.encode())):
                    question = json.loads(line[len(_MARK) :])
                    if isinstance(question, list):
                        return [Frame(*row) for row in question]
                    os.write(gdb.stdin.fileno(), json.dumps(answer(question)).encode() + b"\n")
            finally:
                timer.cancel()
                gdb.kill()
        return []

    def _link(self, elf: ElfFile, folder: str, name: str) -> str:
        """Links the file into the folder, and its debug files where gdb looks for them by build-id."""
        finder = self._program.search.finder
        holder = dwarf_holder(elf, finder)
        links = {name: elf}
        for debug in (holder is not elf and holder, holder and supplement(holder, finder)):
            if debug and debug.build_id:
                links[f".build-id/{debug.build_id[:2]}/{debug.build_id[2:]}.debug"] = debug
        for link, file in links.items():
            os.makedirs(os.path.dirname(path := os.path.join(folder, link)), exist_ok=True)
            with suppress(FileExistsError):
                os.symlink(os.path.abspath(file.path), path)
        return os.path.join(folder, name)
