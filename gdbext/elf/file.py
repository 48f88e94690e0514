"""An executable or a library on disk. Damaged tables read as absent ones."""

from collections.abc import Iterator
from functools import cached_property

from gdbext.elf.headers import PT_LOAD, PT_NOTE, SHT_NOBITS, Note, Section, Segment, build_id_in, notes_in, read_header
from gdbext.elf.mapped import Data, map_file
from gdbext.errors import InputError

__all__ = ["ElfFile", "file_offset", "link_base"]

_SHT_NOTE = 7
_MAX_NAME_BYTES = 1 << 16
_MAX_NOTE_BYTES = 1 << 20
_MAX_NOTE_TABLES = 64


class ElfFile:
    def __init__(self, path: str, data: Data | None = None) -> None:
        self.path = path
        self.data = map_file(path) if data is None else data
        header = read_header(self.read_at)
        if header is None:
            raise InputError(f"{path} is not an ELF file", "Check that it is the file you meant.")
        self.header = header
        self.segments = header.segments(self.read_at)
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]

    def read_at(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size] if offset >= 0 else b""

    def read(self, address: int, size: int) -> bytes:
        """The bytes at a link-time address, up to the end of their segment."""
        for segment in self.loads:
            within = address - segment.address
            if 0 <= within < segment.file_size:
                return self.read_at(segment.offset + within, min(size, segment.file_size - within))
        return b""

    def string_at(self, offset: int) -> str:
        end = self.data.find(b"\0", offset, offset + _MAX_NAME_BYTES) if offset < len(self.data) else -1
        return self.data[offset:end].decode(errors="surrogateescape") if end >= 0 else ""

    @cached_property
    def sections(self) -> list[Section]:
        return self.header.sections(self.read_at)

    def section_name(self, section: Section) -> str:
        names = self.header.names_section(self.sections)
        return self.string_at(names.offset + section.name_offset) if names else ""

    @cached_property
    def _sections_by_name(self) -> dict[str, Section]:
        return {self.section_name(s): s for s in reversed(self.sections) if s.type != SHT_NOBITS}

    def section(self, name: str) -> Section | None:
        return self._sections_by_name.get(name)

    def section_at(self, address: int) -> Section | None:
        loaded = (s for s in self.sections if s.allocated and s.type != SHT_NOBITS)
        return next((s for s in loaded if s.address <= address < s.address + s.size), None)

    def contents(self, section: Section) -> bytes:
        return self.read_at(section.offset, section.size)

    def notes(self) -> Iterator[Note]:
        tables = [(s.offset, s.file_size, s.align) for s in self.segments if s.type == PT_NOTE]
        # A process sees only what the segments name, so those decide the build-id that is compared with its own.
        yield from self._notes_in(tables or self._note_sections())

    def _note_sections(self) -> list[tuple[int, int, int]]:
        return [(s.offset, s.size, s.align) for s in self.sections if s.type == _SHT_NOTE]

    def _notes_in(self, tables: list[tuple[int, int, int]]) -> Iterator[Note]:
        for offset, size, align in tables[:_MAX_NOTE_TABLES]:
            yield from notes_in(self.read_at(offset, min(size, _MAX_NOTE_BYTES)), self.header.order, align)

    @cached_property
    def build_id(self) -> str | None:
        # eu-strip copies the program headers into a debug file unchanged, though the notes have moved.
        return build_id_in(self.notes()) or (
            build_id_in(self._notes_in(self._note_sections())) if self.debug_only else None
        )

    @cached_property
    def debug_only(self) -> bool:
        """A separate debug file: it has its binary's build-id and layout, but not the code."""
        code = [section for section in self.sections if section.executable and section.size]
        return bool(code) and all(section.type == SHT_NOBITS for section in code)

    @property
    def holds_code(self) -> bool:
        whole = all(s.offset + s.file_size <= len(self.data) for s in self.loads if s.executable)
        return whole and not self.debug_only


def link_base(segments: list[Segment]) -> int:
    """The link-time address of the file's first byte."""
    return next((s.address - s.offset for s in segments if s.type == PT_LOAD), 0)


def file_offset(segments: list[Segment], address: int) -> int | None:
    loads = (s for s in segments if s.type == PT_LOAD)
    return next((address - s.address + s.offset for s in loads if 0 <= address - s.address < s.file_size), None)
