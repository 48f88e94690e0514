"""Writes the core file of one thread, as Linux would. Layouts are those of <linux/elfcore.h>."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from gdbext.elf.core import (
    NT_AUXV,
    NT_FILE,
    NT_PRFPREG,
    NT_PRPSINFO,
    NT_PRSTATUS,
    NT_SIGINFO,
    PRSTATUS,
    PSINFO_TAIL,
    SIGINFO,
    Siginfo,
)
from gdbext.elf.core import Mapping as FileMapping
from gdbext.elf.headers import ET_CORE, FILE_HEADER, MAGIC, PROGRAM_HEADER, PT_NOTE, Header, Note, Segment

__all__ = ["process_notes", "thread_notes", "write_headers"]

_EV_CURRENT = 1
_MAX_SEGMENTS = 0xFFFE  # more would take a section table
_SIGINFO_BYTES = 128
_PAGE = 4096


def thread_notes(
    header: Header, thread: int, signal: Siginfo | None, blocked: int, register_sets: Mapping[int, bytes]
) -> Iterator[Note]:
    """`register_sets` are as PTRACE_GETREGSET gives them, by note type."""
    size, order = header.word_size, header.order
    start = struct.pack(order + PRSTATUS[size], signal.number if signal else 0, blocked % (1 << 8 * size), thread)
    yield Note(b"CORE", NT_PRSTATUS, start + register_sets[NT_PRSTATUS] + bytes(size))
    if signal:
        union, value = (header.word, signal.address % (1 << 8 * size)) if signal.code > 0 else ("i", signal.sender)
        info = struct.pack(order + SIGINFO[size] + union, signal.number, signal.code, value)
        yield Note(b"CORE", NT_SIGINFO, info.ljust(_SIGINFO_BYTES, b"\0"))
    for kind, data in register_sets.items():
        if kind != NT_PRSTATUS:
            yield Note(b"CORE" if kind == NT_PRFPREG else b"LINUX", kind, data)


def process_notes(header: Header, pid: int, auxv: bytes, files: Sequence[FileMapping]) -> Iterator[Note]:
    before_pid = bytes(3 * header.word_size)  # the state, the flags and the owner
    yield Note(b"CORE", NT_PRPSINFO, before_pid + struct.pack(header.order + PSINFO_TAIL, pid, b"", b""))
    yield Note(b"CORE", NT_AUXV, auxv)
    words = [len(files), _PAGE, *(word for file in files for word in (file.start, file.end, file.offset // _PAGE))]
    names = b"".join(file.path.encode(errors="surrogateescape") + b"\0" for file in files)
    yield Note(b"CORE", NT_FILE, struct.pack(f"{header.order}{len(words)}{header.word}", *words) + names)


def write_headers(file: BinaryIO, header: Header, notes: Sequence[Note], loads: Sequence[Segment]) -> list[Segment]:
    """Returns `loads` with their offsets. The file has holes there, for the caller to fill."""
    size, order = header.word_size, header.order
    ident = MAGIC + bytes([size // 4, 1 if order == "<" else 2, _EV_CURRENT]).ljust(12, b"\0")
    head, row = struct.Struct(order + FILE_HEADER[size]), struct.Struct(order + PROGRAM_HEADER[size])
    loads = loads[: _MAX_SEGMENTS - 1]
    body = b"".join(_packed(note, order) for note in notes)
    table_at = len(ident) + head.size
    segments = [Segment(PT_NOTE, 0, table_at + row.size * (1 + len(loads)), 0, len(body), 0, 4)]
    for load in loads:
        end = segments[-1].offset + segments[-1].file_size
        segments.append(load._replace(offset=end + -end % _PAGE))
    start = (ET_CORE, header.machine.number, _EV_CURRENT, 0, table_at, 0, header.flags)
    file.write(ident + head.pack(*start, table_at, row.size, len(segments), 0, 0, 0))
    for kind, flags, offset, address, file_size, memory_size, align in segments:
        place = (offset, address, 0, file_size, memory_size)
        file.write(row.pack(kind, flags, *place, align) if size == 8 else row.pack(kind, *place, flags, align))
    file.write(body)
    file.truncate(segments[-1].offset + segments[-1].file_size)
    file.flush()
    return segments[1:]


def _packed(note: Note, order: str) -> bytes:
    owner = note.owner + b"\0"
    head = struct.pack(order + "III", len(owner), len(note.data), note.type)
    return head + owner + bytes(-len(owner) % 4) + note.data + bytes(-len(note.data) % 4)
