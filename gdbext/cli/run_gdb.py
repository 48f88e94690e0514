"""The gdb that watches the command of `gdbext run`. Its own half is `ingdb/supervisor.py`."""

import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from gdbext.cli.debugger import LOAD_PY, Debugger
from gdbext.errors import SetupError

__all__ = ["Watcher"]

# An older gdb complains of those that it lacks, and goes on.
_EARLY_SETTINGS = ("maint set backtrace-on-fatal-signal off", "set auto-load off", "set debuginfod enabled off")
_MEANT_FOR_THE_COMMAND = ("PYTHONPATH", "PYTHONHOME", "LD_PRELOAD", "DEBUGINFOD_URLS")


class Watcher:
    def __init__(self, debugger: Debugger, pid: int, report: Mapping[str, object]) -> None:
        """Returns once gdb has attached. `report` holds the fields that `run_report` finds in its handshake."""
        ours, theirs = os.pipe()
        self._messages = os.fdopen(ours)
        request = {"pid": pid, "pipe": theirs, "report": dict(report)}
        start = f"python from _gdbext_ingdb.supervisor import supervise; supervise({request!a})"
        early = [word for line in (*_EARLY_SETTINGS, f"source {LOAD_PY}") for word in ("-iex", line)]
        environment = {name: value for name, value in os.environ.items() if name not in _MEANT_FOR_THE_COMMAND}
        chatter = sys.stderr if os.environ.get("GDBEXT_DEBUG") else subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                [debugger.path, "-nx", "-batch", *early, "-ex", start],
                stdin=subprocess.DEVNULL,
                stdout=chatter,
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
        self._check_attached(debugger)

    def _check_attached(self, debugger: Debugger) -> None:
        first = json.loads(self._messages.readline() or "{}")
        if "attached" in first:
            return
        self._process.wait()
        if "refused" in first:
            raise SetupError(
                f"gdb may not trace the command ({' '.join(first['refused'].split()).rstrip('.')})",
                "Allow ptrace (in Docker: --cap-add SYS_PTRACE), or give a core to `gdbext explain`.",
            )
        debugger.version()
        debugger.python_version()
        raise SetupError(f"gdbext does not work in {debugger.path}", "Check it with `gdbext doctor`.")

    def messages(self) -> Iterator[dict[str, Any]]:
        """Each `report` and `notice`, until gdb has let go of every process."""
        for line in self._messages:
            message = json.loads(line)
            if "finished" in message:
                break
            yield message
        else:
            yield {"notice": "gdb failed, and no longer watches the command. GDBEXT_DEBUG=1 shows why."}
        self._process.wait()


def _prepare_for_gdb() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the launcher blocks SIGCHLD, which gdb waits for
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of gdb would land in the user's folder
