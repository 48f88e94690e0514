"""A gdb session: the target that it is debugging, and the queries that need gdb (frames, symbols, source lines)."""

import re
from functools import cached_property
from typing import Any

from gdbext.elf.core import CoreFile
from gdbext.elf.file import ElfFile
from gdbext.elf.machines import machine_named
from gdbext.errors import InputError, UsageError
from gdbext.evidence.targets.channel import Channel, GdbRefused
from gdbext.evidence.targets.core import CoreTarget
from gdbext.evidence.targets.live import LiveTarget
from gdbext.evidence.targets.target import Debugger, Frame, Origin, Target, Thread
from gdbext.isa.instruction import Syntax

__all__ = ["Session"]

_MAX_FRAMES = 128
_CORE_PATH = re.compile(r"Local core dump file:\s*`(.*?)',\s+file type", re.DOTALL)
_CORE_SEGMENT = re.compile(r"^\s*(0x\w+) - 0x\w+ is load\d+a?$", re.MULTILINE)
_LOW_BITS = 0xFFFFFFFF  # gdb sign-extends some addresses, and shows some registers narrower than a core holds them
_SYMBOL = re.compile(r"(.*?)(?: \+ (\d+))? in section ")


class Session(Debugger):
    def __init__(self, channel: Channel, syntax: Syntax) -> None:
        self.channel = channel
        self.syntax = syntax
        self.state: dict[str, Any] = channel.ask("state")
        self.executable = _local(self.state["executable"])
        self._frames: dict[int, list[Frame] | None] = {}

    @cached_property
    def origin(self) -> Origin:
        layers = re.findall(r"^\s*- (\S+)", self.channel.ask("listing", "maint print target-stack"), re.MULTILINE)
        if "core" in layers:
            return Origin.CORE
        if not self.state["selected_thread"]:
            return Origin.FILE
        return Origin.PROCESS if "native" in layers else Origin.REMOTE

    @property
    def sysroot(self) -> str | None:
        return (_local(self.state["sysroot"]) or "").rstrip("/") or None

    @property
    def library_folders(self) -> tuple[str, ...]:
        """`set solib-search-path`, which gdb itself consults only when nothing is at the library's own path."""
        return tuple(filter(None, (self.state["solib_search_path"] or "").split(":")))

    @cached_property
    def _core_listing(self) -> str:
        return str(self.channel.ask("listing", "info files")) if self.origin is Origin.CORE else ""

    @property
    def _core_path(self) -> str | None:
        found = _CORE_PATH.search(self._core_listing)
        return found[1] if found else None

    def _has_open(self, core: CoreFile) -> bool:
        """Whether this is the core that gdb read. We open it by its path, where a later crash may have left another."""
        machine, first = core.header.machine, core.threads[0]
        starts = {segment.address & _LOW_BITS for segment in core.loads}
        if any(int(start, 16) & _LOW_BITS not in starts for start in _CORE_SEGMENT.findall(self._core_listing)):
            return False
        # A gdb built without the core's architecture makes up its threads and registers.
        if machine_named(self.state["architecture"]) != machine or not first.id:
            return True
        if self.state["pid"] not in (core.pid, first.id) or first.id not in self.state["stopped_threads"]:
            return False
        seen = self.channel.try_ask("thread", first.id, list(first.registers)) or {"registers": {}}
        return not any((value ^ first.registers[name]) & _LOW_BITS for name, value in seen["registers"].items())

    def input_name(self) -> str | None:
        return self._core_path or self.executable

    def target(self) -> Target:
        if self.state["running"]:
            raise UsageError("the program is running", "Wait until it stops, or stop it with `interrupt`.")
        if self.origin is Origin.CORE:
            if self._core_path is None:
                raise UsageError("gdb does not say which core it has open", "Run `gdbext explain CORE` in a shell.")
            core = CoreFile(ElfFile(self._core_path))
            if not self._has_open(core):
                raise InputError(
                    f"{self._core_path} has changed since gdb opened it", "Open the new one with `core-file`."
                )
            return CoreTarget(core, self._core_path, self)
        if self.origin is Origin.FILE and not self.state["executable"]:
            raise UsageError("gdb has no program loaded", "Load one with `file PROGRAM`, or a core with `core-file`.")
        return LiveTarget(self.channel, self.state, self.origin, self)

    def address_of(self, expression: str) -> int:
        try:
            return int(self.channel.ask("address_of", expression))
        except GdbRefused as error:
            raise UsageError(
                f"cannot find {expression}: {str(error).splitlines()[0]}",
                "Give an address, or a function that `info functions` lists.",
            ) from None

    def selected_pc(self) -> int | None:
        pc: int | None = self.channel.try_ask("selected_pc")
        return pc

    def frames(self, thread: Thread) -> list[Frame] | None:
        if thread.id not in self._frames:
            frames = [Frame(**frame) for frame in self.channel.try_ask("frames", thread.id, _MAX_FRAMES) or ()]
            # A gdb built without the core's architecture makes up registers, so check its pc against ours.
            self._frames[thread.id] = frames if frames and frames[0].pc == thread.pc else None
        return self._frames[thread.id]

    def source_line(self, address: int) -> tuple[str, int] | None:
        found = self.channel.try_ask("source_line", address)
        return (found["file"], found["line"]) if found else None

    def symbol(self, address: int) -> tuple[str, int] | None:
        found = _SYMBOL.match(self.channel.try_ask("symbol", address) or "")
        return (found[1], address - int(found[2] or 0)) if found else None

    def file_for(self, address: int) -> str | None:
        return _local(self.channel.try_ask("file_for", address))

    def demangle(self, name: str) -> str | None:
        demangled: str | None = self.channel.try_ask("demangle", name)
        return None if demangled == name else demangled  # as under `set demangle-style none`

    def disassemble(self, address: int) -> str | None:
        text = self.channel.try_ask("disassemble", address)
        return " ".join(text.split()) if text else None


def _local(path: str | None) -> str | None:
    """Drops gdb's `target:` prefix. The remote file may exist locally too; its build-id is checked later."""
    return path and path.removeprefix("target:")
