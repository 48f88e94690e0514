"""Starts and monitors the gdb that traces the command of `gdbext run`. `ingdb/supervisor.py` runs inside that gdb."""

import io
import json
import os
import queue
import re
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

from gdbext.cli.debugger import LOAD_PY, GdbProgram
from gdbext.cli.run.release import release
from gdbext.errors import SetupError

__all__ = ["Watcher"]

# An older gdb complains about the settings that it lacks, and goes on.
_EARLY_SETTINGS = (
    "set confirm off",
    "set height 0",
    "set width 0",
    "maint set backtrace-on-fatal-signal off",
    "set auto-load off",
    "set debuginfod enabled off",
)
_MEANT_FOR_THE_COMMAND = ("PYTHONPATH", "PYTHONHOME", "LD_PRELOAD", "DEBUGINFOD_URLS")
_QUIT_UNLESS_WATCHING = "if $_isvoid($gdbext_watching)\nquit\nend"
# Timeouts for a hung gdb count polls, not clock time, so that time spent suspended by Ctrl-Z does not count.
_POLL_SECONDS = 0.5
_MAX_SILENT_POLLS, _MAX_SILENT_POLLS_WHILE_BUSY = 20, 1200
_EXIT_SECONDS = 3
# gdb's Python has no event for an exec, and a catchpoint would stop every new process, but gdb prints each one.
_EXEC = re.compile(rb"process (\d+) is executing new program: (/.*)")
_EXIT = re.compile(rb"\[Inferior \d+ \(process (\d+)\) exited (.*)\]")
_LOADER_FAILURE = b"with code 0177"  # 127, in octal


class Watcher:
    def __init__(self, debugger: GdbProgram, pid: int, report: Mapping[str, object]) -> None:
        """Returns once gdb has attached. `report` holds the options that reach `run_report.answer` in `hello`."""
        ours, theirs = os.pipe()
        self._messages = os.fdopen(ours)
        self._traced = {pid}
        self._inbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._polled = False
        request = {"pid": pid, "pipe": theirs, "report": dict(report)}
        start = f"python from _gdbext_ingdb.supervisor import supervise; watch = supervise({request!a})"
        early = [word for line in (*_EARLY_SETTINGS, f"source {LOAD_PY}") for word in ("-iex", line)]
        environment = {name: value for name, value in os.environ.items() if name not in _MEANT_FOR_THE_COMMAND}
        chatter = sys.stderr if os.environ.get("GDBEXT_DEBUG") else subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                [debugger.path, "-nx", "-q", *early, "-ex", start],
                stdin=subprocess.PIPE,
                bufsize=0,
                stdout=subprocess.PIPE,
                stderr=chatter,
                pass_fds=[theirs],
                env={"GDBEXT_PYTHON": sys.executable, **environment, "LANGUAGE": "C"},  # gdb translates its messages
                start_new_session=True,  # away from the terminal and its Ctrl-C
                preexec_fn=_prepare_for_gdb,
            )
        except OSError as error:
            raise SetupError(f"cannot run {debugger.path}: {error.strerror}", "Name another with --gdb.") from None
        finally:
            os.close(theirs)
        self._output_reader = threading.Thread(target=self._read_output, args=(chatter is sys.stderr,), daemon=True)
        self._output_reader.start()
        self._send(_QUIT_UNLESS_WATCHING)
        self._check_attached(debugger)

    def _check_attached(self, debugger: GdbProgram) -> None:
        first = json.loads(self._messages.readline() or "{}")
        if "attached" in first:
            self._polled = first["polled"]
            return
        self._process.wait()
        if "refused" in first:
            raise SetupError(
                f"gdb may not trace the command ({' '.join(first['refused'].split()).rstrip('.')})",
                "Allow ptrace (in Docker: --cap-add SYS_PTRACE), or give a core to `gdbext explain`.",
            )
        # These two raise a more specific error if the program is not gdb, or has no usable Python.
        debugger.version()
        debugger.python_version()
        raise SetupError(f"gdbext does not work in {debugger.path}", "Check it with `gdbext doctor`.")

    def command_ended(self) -> None:
        self._inbox.put({"ended": True})

    def messages(self) -> Iterator[dict[str, Any]]:
        """Yields each `report` and `notice`, and each program that perhaps its loader left `unstarted`, until gdb ends.

        If gdb hangs or dies, its tracees are resumed."""
        threading.Thread(target=self._read, daemon=True).start()
        finished = False
        for message in self._while_gdb_works():
            if "holds" in message:
                self._traced.add(message["holds"])
            elif "gone" in message:
                self._traced.discard(message["gone"])
            elif "finished" in message:
                finished = True
                break
            elif message.keys() & {"report", "notice", "unstarted"}:
                yield message
        self._end_gdb(_EXIT_SECONDS if finished else 0)
        self._output_reader.join(_EXIT_SECONDS)
        late = (self._inbox.get() for _ in range(self._inbox.qsize()))
        yield from (message for message in late if "unstarted" in message)
        if not finished:
            yield {"notice": "gdb failed, and no longer watches the command. GDBEXT_DEBUG=1 shows why."}

    def _read(self) -> None:
        for line in self._messages:
            if line.endswith("\n"):  # else gdb died while it wrote
                self._inbox.put(json.loads(line))
        self._inbox.put({})

    def _read_output(self, echo: bool) -> None:
        programs: dict[bytes, bytes] = {}
        for line in io.BufferedReader(cast(io.RawIOBase, self._process.stdout)):
            if echo:
                with suppress(OSError):
                    os.write(2, line)
            if found := _EXEC.search(line):
                programs[found[1]] = found[2]
            elif found := _EXIT.search(line):
                program = programs.pop(found[1], None)
                if program and found[2] == _LOADER_FAILURE:
                    self._inbox.put({"unstarted": os.fsdecode(program)})

    def _while_gdb_works(self) -> Iterator[dict[str, Any]]:
        silent_polls, busy, ended = 0, False, False
        while silent_polls < (_MAX_SILENT_POLLS_WHILE_BUSY if busy else _MAX_SILENT_POLLS):
            try:
                message = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self._polled and not silent_polls:
                    self._send("python watch.poll()")
                silent_polls += self._polled or ended
                continue
            if not message:
                return
            if "ended" in message:
                ended = True
                self._send("python watch.finish()")
            else:
                silent_polls, busy = 0, message.get("busy", busy)
                yield message

    def _end_gdb(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        if self._process.wait():
            release(self._traced)

    def _send(self, command: str) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{command}\n".encode())


def _prepare_for_gdb() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the launcher blocks SIGCHLD, which gdb waits for
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of gdb would land in the user's folder
