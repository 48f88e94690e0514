"""The interface of this gdbext as facts, one a line. A later release may add facts, and must keep them all."""

import dataclasses
import inspect
import re
import types
import typing
from enum import Enum

from gdbext import api
from tests.support import cli, gdb

_GDB_COMMANDS = ("explain-sigill", "explain-cuda", "vector-usage", "isa-scan", "catch-cuda-error")
_OPTION_LINE = re.compile(r"^  (-\S.*?)(?:  |$)", re.MULTILINE)


def command_facts():
    for name in re.findall(r"^  (\S+)  ", cli.gdbext("--help").stdout, re.MULTILINE):
        yield from _options(f"gdbext {name}", cli.gdbext(name, "--help").check().stdout)
    for name in _GDB_COMMANDS:
        yield from _options(f"(gdb) {name}", gdb.batch(f"{name} --help").check().stdout)


def _options(command, help_text):
    yield command
    for line in _OPTION_LINE.findall(help_text):
        value = "" if line.split()[-1].startswith("-") else " VALUE"
        yield from (f"{command} {flag}{value}" for flag in re.findall(r"(?<!\S)--?[\w-]+", line))


def api_facts():
    for name in api.__all__:
        member = getattr(api, name)
        yield f"api.{name}"
        if inspect.isfunction(member):
            yield from _parameters(f"api.{name}", member)
        elif issubclass(member, Exception):
            yield from (f"api.{name}.{attribute}" for attribute in vars(member("cause", "next step")))
        else:
            yield from _members(f"api.{name}", member)


def _parameters(path, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        yield f"{path}({parameter.name}{default}) {place}"


def _members(path, hint):
    """Types are known by the attributes that lead to them, so one that `api` does not export may be renamed."""
    if _is_record(hint):
        yield f"{path} is {'a dataclass' if dataclasses.is_dataclass(hint) else f'a tuple of {len(hint._fields)}'}"
        for position, (name, field) in enumerate(typing.get_type_hints(hint).items()):
            yield f"{path}.{name}: {_shape(field)} at {position}"
            yield from _members(f"{path}.{name}", field)
        for name, member in vars(hint).items():
            if not name.startswith("_") and (isinstance(member, property) or inspect.isfunction(member)):
                yield f"{path}.{name}"
                yield from _parameters(f"{path}.{name}", member) if inspect.isfunction(member) else ()
    elif inspect.isclass(hint) and issubclass(hint, Enum):
        sign = "==" if issubclass(hint, str) else "has the value"
        yield from (f"{path}.{member.name} {sign} {member.value!r}" for member in hint)
    else:
        for argument in typing.get_args(hint):
            yield from _members(path, argument)


def _is_record(hint):
    return inspect.isclass(hint) and (dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"))


def _shape(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return type(arguments[0]).__name__
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_shape, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_shape, arguments))}]"
    if hint in (..., types.NoneType):
        return "..." if hint is ... else "None"
    return "record" if _is_record(hint) else "enum" if issubclass(hint, Enum) else hint.__name__
