"""A core file as a target. It is read directly even under gdb, which silently fills a core's holes from disk."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence

from gdbext.elf.core import CoreFile, CoreThread
from gdbext.elf.core import Mapping as FileMapping
from gdbext.evidence.platforms import platform
from gdbext.evidence.targets.stack_auxv import auxv_on_stack
from gdbext.evidence.targets.target import AT_PHDR, Debugger, Origin, Region, Signal, Thread

__all__ = ["CoreTarget"]


class CoreTarget:
    def __init__(self, core: CoreFile, name: str, debugger: Debugger | None = None) -> None:
        self.core = core
        self.name = name
        self.origin = Origin.CORE
        self.machine = core.header.machine
        self.order = core.header.order
        self.pid = core.pid
        self.proc_id: int | None = None
        self.mapped_files: Mapping[str, str] = {}
        # A core is written into the process's working directory, unless the system sends it elsewhere.
        self.folder = os.path.dirname(name)
        self.ended = os.stat(name).st_mtime if os.path.isfile(name) else time.time()
        self.whole = True
        """The core file has all the memory that `read` gives."""
        self.auxv: Mapping[int, int] = core.auxv if AT_PHDR in core.auxv else auxv_on_stack(core)
        self.debugger = debugger or Debugger()
        self.regions: Sequence[Region] = [
            Region(s.address, s.address + s.memory_size, s.executable) for s in core.loads
        ]
        # qemu's stub reports pid 1, so gcore through it records the mappings of process 1 on gdb's machine.
        # Mappings that do not contain the program's own headers (AT_PHDR) are therefore dropped.
        headers = self.auxv.get(AT_PHDR)
        own = headers is None or any(m.start <= headers < m.end for m in core.mappings)
        self.mappings: Sequence[FileMapping] = core.mappings if own else []
        cut_short = "The core is cut short, so some of the process's memory is missing; check `ulimit -c`."
        self.warnings: Sequence[str] = [cut_short] if core.truncated else []

    def read(self, address: int, size: int) -> bytes:
        return self.core.read(address, size)

    def threads(self) -> Iterator[Thread]:
        return (self._thread(thread, first=not index) for index, thread in enumerate(self.core.threads))

    def _thread(self, thread: CoreThread, first: bool) -> Thread:
        # Every thread's `pr_cursig` repeats the signal that the first thread took.
        signal = Signal(thread.signal) if first and thread.signal else None
        if thread.siginfo and thread.siginfo.number and (signal is None or thread.siginfo.number == signal.number):
            signal = Signal.from_siginfo(*thread.siginfo)
        by_kernel = bool(self.core.threads[0].siginfo) and not self.core.by_gcore
        registers = thread.registers
        pc, sp = registers.get(self.machine.pc), registers.get(self.machine.sp)
        return Thread(thread.id, pc, sp, registers, signal, thread.blocked if by_kernel else None)

    def vector_registers(self, thread_id: int, names: Sequence[str]) -> dict[str, bytes]:
        notes = next((t.notes for t in self.core.threads if t.id == thread_id), {})
        return platform(self.machine.name).registers_in_notes(notes, names)
