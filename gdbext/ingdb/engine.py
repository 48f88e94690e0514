"""Runs one command in the engine, and serves it until it is done. docs/architecture.md describes the protocol."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from typing import Any, Dict, Iterator, Optional

import gdb

from . import answers, installation
from .charset import encodable, for_engine, name_from
from .interpreter import engine_command, install_hint

__all__ = ["PROTOCOL", "SHOWS_EXCEPTIONS", "run"]

PROTOCOL = 1
# gdb 8.2 shows Ctrl-C, and an error in a setting, as Python exceptions. It is also the last without this method.
SHOWS_EXCEPTIONS = not hasattr(gdb.Inferior, "architecture")
_POLL_SECONDS = 0.1  # a blocking read would keep gdb from seeing Ctrl-C
_KEPT_OUTPUT_BYTES = 1 << 16
_NOT_FOR_THE_ENGINE = ("PYTHONPATH", "PYTHONHOME", "PYTHONINSPECT", "PYTHONSTARTUP", "PYTHONWARNINGS", "PYTHONDEVMODE")

Message = Dict[str, Any]


@answers._question
def cuda_catch() -> Optional[Message]:
    """Its modules are loaded only by `catch-cuda-error`."""
    catcher = sys.modules.get(f"{__package__}.cuda.catch")
    return catcher.current() if catcher else None


def run(command: str, arguments: str, **overrides: object) -> Message:
    """The engine's last message, which has `status` and `result`. An error becomes a `gdb.GdbError` of one line.

    `overrides` replace fields of the handshake.
    """
    with contextlib.closing(_Engine()) as engine, answers.selection_kept():
        engine.send({**_handshake(command, arguments), **overrides})
        for message in engine.messages():
            if "ask" in message:
                engine.send(answers.answer(message["ask"], message["arguments"]))
            elif "print" in message:
                gdb.write(encodable(message["print"]))
            elif "progress" in message:
                _show_progress(message["progress"])
            elif "error" in message:
                raise gdb.GdbError(encodable("gdbext: " + message["error"]))
            else:
                return message
        raise gdb.GdbError(encodable(engine.obituary()))


class _Engine:
    def __init__(self) -> None:
        self._command = engine_command(installation.package)
        their_input, self._to_engine = os.pipe()
        self._from_engine, their_output = os.pipe()
        self._output = b""
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_THE_ENGINE}
        try:
            self._process = subprocess.Popen(
                [*self._command, "--serve-gdb", str(their_input), str(their_output)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(their_input, their_output),
                env={**environment, "PYTHONUTF8": "1"},
                start_new_session=True,  # in gdb's process group it would get the terminal's Ctrl-C
            )
        except OSError as error:
            self._close_pipes()
            raise gdb.GdbError(
                encodable(
                    f"gdbext: cannot start {self._command[0]}: {error.strerror}. {install_hint(installation.package)}"
                )
            ) from None
        finally:
            os.close(their_input)
            os.close(their_output)

    def send(self, message: Message) -> None:
        data = memoryview(json.dumps(message).encode() + b"\n")
        with contextlib.suppress(BrokenPipeError):  # `messages` will see that it died
            while data:
                if select.select([], [self._to_engine], [], _POLL_SECONDS)[1]:
                    data = data[os.write(self._to_engine, data[: select.PIPE_BUF]) :]

    def messages(self) -> Iterator[Message]:
        assert self._process.stdout is not None
        watched = [self._from_engine, self._process.stdout.fileno()]
        pending = b""
        while watched:
            ready = select.select(watched, [], [], _POLL_SECONDS)[0]
            if not ready and self._from_engine not in watched:
                return
            for descriptor in ready:
                data = os.read(descriptor, 1 << 16)
                if not data:
                    watched.remove(descriptor)
                elif descriptor != self._from_engine:
                    self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]
                else:
                    *lines, pending = (pending + data).split(b"\n")
                    yield from (json.loads(line.decode()) for line in lines)

    def obituary(self) -> str:
        last_words = self._output.decode(errors="replace").strip().rpartition("\n")[2]
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
            last_words = "killed by " + signal.Signals(-self._process.wait(_POLL_SECONDS)).name
        said = " ({})".format("".join(filter(str.isprintable, last_words))[:200]) if last_words else ""
        return f"gdbext: the engine, run by {self._command[0]}, ended without an answer{said}. " + (
            "Check it with `gdbext doctor`."
        )

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdout is not None
        self._process.stdout.close()
        self._close_pipes()
        if os.environ.get("GDBEXT_DEBUG"):
            gdb.write(encodable(self._output.decode(errors="replace")), gdb.STDERR)

    def _close_pipes(self) -> None:
        os.close(self._to_engine)
        os.close(self._from_engine)


def _handshake(command: str, arguments: str) -> Message:
    return {
        "protocol": PROTOCOL,
        "command": command,
        "arguments": for_engine(arguments),
        "terminal": _on_terminal(),
        "width": _setting("width") or 0,
        "style": bool(_setting("style enabled")),
        "syntax": _setting("disassembly-flavor") or "att",
        "cpu": name_from(lambda: _setting("gdbext cpu")),
    }


def _on_terminal() -> bool:
    # gdb's `sys.stdout.isatty()` is false or absent. While its output is captured, by `pipe`, a script or batch
    # mode, it lifts the limits on width and height.
    limited = _setting("width") or _setting("height")
    return bool(limited) and os.isatty(1) and os.environ.get("TERM", "dumb") != "dumb"


def _setting(name: str) -> Optional[object]:
    try:
        return gdb.parameter(name)
    except RuntimeError:  # not in this version or this build of gdb
        return None


def _show_progress(text: str) -> None:
    gdb.write("\r\x1b[K" + encodable(text), gdb.STDERR)
    gdb.flush(gdb.STDERR)
