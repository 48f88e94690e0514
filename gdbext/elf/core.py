"""A Linux core file, as the kernel, gcore and qemu write it. Layouts are those of <linux/elfcore.h>."""

import os
import struct
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from gdbext.elf.file import ElfFile
from gdbext.elf.headers import ET_CORE, PT_NOTE, Note, notes_in
from gdbext.errors import InputError

__all__ = [
    "NT_AUXV",
    "NT_FILE",
    "NT_PRFPREG",
    "NT_PRPSINFO",
    "NT_PRSTATUS",
    "NT_SIGINFO",
    "PRSTATUS",
    "PSINFO_TAIL",
    "SIGINFO",
    "CoreFile",
    "CoreThread",
    "Mapping",
    "Siginfo",
]

MAX_NOTE_BYTES = 256 << 20

NT_PRSTATUS, NT_PRFPREG, NT_PRPSINFO, NT_AUXV, NT_SIGINFO, NT_FILE = 1, 2, 3, 6, 0x53494749, 0x46494C45
# elf_prstatus up to pr_reg: pr_cursig, pr_sighold, pr_pid
PRSTATUS = {4: "12x h 2x 4x I i 44x", 8: "12x h 2x 8x Q i 76x"}
# siginfo_t: si_signo, si_code, then the union, which starts with si_addr or si_pid
SIGINFO = {4: "i 4x i", 8: "i 4x i 4x"}
PSINFO_TAIL = "i 12x 16s 80s"  # elf_prpsinfo from pr_pid on; what precedes it differs between machines


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class Siginfo(NamedTuple):
    number: int
    code: int
    address: int
    sender: int


@dataclass(repr=False, eq=False)
class CoreThread:
    """One thread's notes."""

    id: int
    signal: int
    blocked: int
    registers: dict[str, int]
    siginfo: Siginfo | None = None
    notes: dict[int, bytes] = field(default_factory=dict)
    """Its other register sets, by note type."""


class CoreFile:
    def __init__(self, elf: ElfFile) -> None:
        if elf.header.type != ET_CORE:
            raise InputError(f"{elf.path} is a program or a library, not a core dump", "Give the core file.")
        self.elf = elf
        self.header = elf.header
        self.loads = sorted(elf.loads, key=lambda segment: segment.address)
        self._starts = [segment.address for segment in self.loads]
        self.truncated = any(s.file_size and s.offset + s.file_size > len(elf.data) for s in elf.segments)
        # Only gcore writes a section table. The kernel has a single row, and only past 65,534 segments.
        self.by_gcore = elf.header.section_count > 1
        self.threads: list[CoreThread] = []
        self.auxv: dict[int, int] = {}
        self.mappings: list[Mapping] = []
        self.pid: int | None = None
        self.command: str | None = None
        self.name: str | None = None
        budget = MAX_NOTE_BYTES
        for segment in (s for s in elf.segments if s.type == PT_NOTE):
            data = elf.read_at(segment.offset, min(segment.file_size, budget))
            budget -= len(data)
            for note in notes_in(data, self.header.order):
                self._take(note)
        if not self.threads:
            raise InputError(
                f"{elf.path} is cut short or damaged: it holds no thread's registers",
                "Check `ulimit -c` and the free disk space, and let the program crash again.",
            )

    def read(self, address: int, size: int) -> bytes:
        """As many of these bytes as the core itself holds."""
        data = b""
        while len(data) < size and (index := bisect_right(self._starts, address + len(data))):
            segment = self.loads[index - 1]
            within = address + len(data) - segment.address
            wanted = min(size - len(data), segment.file_size - within)
            part = self.elf.read_at(segment.offset + within, wanted) if wanted > 0 else b""
            if not part:
                break
            data += part
        return data

    def _take(self, note: Note) -> None:
        if note.owner not in (b"CORE", b"LINUX"):
            return
        readers = {
            NT_PRSTATUS: self._take_thread,
            NT_PRPSINFO: self._take_process,
            NT_AUXV: self._take_auxv,
            NT_SIGINFO: self._take_siginfo,
            NT_FILE: self._take_mappings,
        }
        try:
            if note.type in readers:
                readers[note.type](note.data)
            elif self.threads:
                self.threads[-1].notes[note.type] = note.data
        except (struct.error, OverflowError):
            self.truncated = True

    def _take_thread(self, data: bytes) -> None:
        header = self.header
        names = header.machine.registers
        layout = f"{header.order}{PRSTATUS[header.word_size]}{len(names)}{header.word}"
        signal, blocked, thread_id, *values = struct.unpack_from(layout, data)
        self.threads.append(CoreThread(thread_id, signal, blocked, dict(zip(names, values, strict=True))))

    def _take_process(self, data: bytes) -> None:
        layout = struct.Struct(self.header.order + PSINFO_TAIL)
        self.pid, *texts = layout.unpack(data[-layout.size :])
        self.name, self.command = (text.split(b"\0")[0].decode(errors="surrogateescape").strip() for text in texts)

    def _take_auxv(self, data: bytes) -> None:
        for key, value in struct.iter_unpack(self.header.order + 2 * self.header.word, data):
            if not key:
                break
            self.auxv[key] = value

    def _take_siginfo(self, data: bytes) -> None:
        head = self.header.order + SIGINFO[self.header.word_size]
        number, code, address = struct.unpack_from(head + self.header.word, data)
        sender = struct.unpack_from(head + "i", data)[-1]
        if self.threads:
            self.threads[-1].siginfo = Siginfo(number, code, address, sender)

    def _take_mappings(self, data: bytes) -> None:
        head = struct.Struct(self.header.order + 2 * self.header.word)
        row = struct.Struct(self.header.order + 3 * self.header.word)
        count, page_size = head.unpack_from(data)
        names_at = head.size + count * row.size
        rows = row.iter_unpack(data[head.size : names_at])
        names = os.fsdecode(data[names_at:]).split("\0")
        self.mappings = [
            Mapping(start, end, page * page_size, name) for (start, end, page), name in zip(rows, names, strict=False)
        ]
