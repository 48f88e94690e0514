"""The entry point of the engine, the process that gdb starts to serve one command over a pair of pipes."""

import gc
import os
import re
import shlex
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gdbext.cli.failure import EXIT_ERROR, one_line
from gdbext.cli.parser import HelpShown, Parser
from gdbext.errors import InputError, SetupError, UsageError
from gdbext.evidence.targets.channel import PROTOCOL, Channel, GdbRefused

if TYPE_CHECKING:
    from gdbext.evidence.targets.session import Session

__all__ = ["serve"]

# Each module has a docstring, `add_arguments(parser)` and `run(args, console, session) -> status`.
# A command that gdb must then act on also has `result(args)`, whose value is sent back to gdb.
_COMMANDS = {
    "explain-sigill": "gdbext.cli.gdb.explain_sigill",
    "explain-cuda": "gdbext.cli.gdb.explain_cuda",
    "vector-usage": "gdbext.cli.gdb.vector_usage",
    "isa-scan": "gdbext.cli.gdb.isa_scan",
    "catch-cuda-error": "gdbext.cli.gdb.catch_cuda_error",
}
# Requests that `ingdb/` makes on an event, not for a command. Each has `answer(hello, console, session) -> result`.
_HOOKS = {
    "auto-explain": "gdbext.cli.gdb.auto_explain",
    "cuda-caught": "gdbext.cli.gdb.catch_cuda_error",
}
_QUOTED_SCOPE = re.compile(r"(?<![^\s*&])'[^'\"]+'(?=::)")  # in 'file.c'::function the quotes are gdb syntax


class _GdbConsole:
    def __init__(self, channel: Channel, hello: dict[str, Any]) -> None:
        self._channel = channel
        self.colour = bool(hello["terminal"] and hello["style"] and not os.environ.get("NO_COLOR"))
        self.width = int(hello["width"])
        self.progress = (lambda text: channel.send(progress=text)) if hello["terminal"] else None

    def write(self, text: str) -> None:
        self._channel.send(print=text)


def serve(descriptors: Sequence[str]) -> int:
    gc.disable()  # the process is short-lived: gdb kills it after one command
    channel = Channel(*map(int, descriptors))
    try:
        status, result = _handle(channel, channel.receive())
    except HelpShown:
        status, result = 0, None
    except GdbRefused as error:
        refusal = InputError(
            f"gdb cannot describe what it is debugging: {error}", "For a core, run `gdbext explain CORE` in a shell."
        )
        channel.send(error=one_line(refusal))
        return EXIT_ERROR
    except Exception as error:
        channel.send(error=one_line(error))
        return EXIT_ERROR
    channel.send(status=status, result=result)
    return 0


def _handle(channel: Channel, hello: dict[str, Any]) -> tuple[int, object]:
    if hello.get("protocol") != PROTOCOL:
        raise SetupError("gdb has loaded another version of gdbext than the one that is installed", "Restart gdb.")
    console = _GdbConsole(channel, hello)
    name, arguments = hello["command"], hello["arguments"]
    if name == "check-cpu":
        return 0, _checked_cpu(arguments)
    if name == "complete":
        name, _, after_option = arguments.partition(" ")
        return 0, _choices(name, after_option, console)
    if name in _HOOKS:
        return 0, import_module(_HOOKS[name]).answer(hello, console, _session(channel, hello))
    command, parser = _command(name, console)
    if hello["cpu"] not in (None, "", "auto"):
        parser.set_defaults(cpu=hello["cpu"])
    args = parser.parse_intermixed_args(_split(arguments))
    status = command.run(args, console, _session(channel, hello))
    return status, command.result(args) if hasattr(command, "result") else None


def _session(channel: Channel, hello: dict[str, Any]) -> "Session":
    from gdbext.evidence.targets.session import Session

    return Session(channel, hello["syntax"])


def _command(name: str, console: _GdbConsole) -> tuple[ModuleType, Parser]:
    command = import_module(_COMMANDS[name])
    parser = Parser(name, command.__doc__, console)
    command.add_arguments(parser)
    return command, parser


def _split(arguments: str) -> list[str]:
    try:
        return shlex.split(_QUOTED_SCOPE.sub(r'"\g<0>"', arguments))
    except ValueError as error:
        raise UsageError(f"cannot read the arguments: {str(error).lower()}", "Quote them as in a shell.") from None


def _checked_cpu(spec: str) -> str:
    """A file's path is made absolute, so that the setting survives gdb's `cd`."""
    from gdbext.cpu.lookup import resolve_cpu

    path = os.path.expanduser(spec)
    resolve_cpu(path)
    return os.path.abspath(path) if os.sep in path or os.path.isfile(path) else spec


def _choices(name: str, after_option: str, console: _GdbConsole) -> list[str]:
    if after_option == "--cpu":
        from gdbext.cpu.lookup import cpu_names

        return sorted({"host", *cpu_names()})
    return _command(name, console)[1].flags()
