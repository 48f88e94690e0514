"""Source lines and compiler options from DWARF, in the file itself or in its separate debug file."""

import inspect
import io
import os
import re
from functools import lru_cache
from typing import Any, NamedTuple

from gdbext.elf.debug_sections import MAX_DWARF_BYTES, SHF_COMPRESSED, debug_section
from gdbext.elf.file import ElfFile
from gdbext.elf.units import unit_at
from gdbext.errors import InputError

__all__ = ["DebugInfo", "debug_file", "debug_info", "is_toolchain_source"]

_TOOLCHAIN_SOURCE = re.compile(r"intrin\.h$|/arm_(neon|sve|acle)\.h$|/riscv_vector\.h$|/include/c\+\+/|^/rustc/")
_NEEDED_SECTIONS = {
    f".debug_{name}"
    for name in ("info", "abbrev", "str", "str_offsets", "line", "line_str", "addr", "ranges", "rnglists", "loclists")
}
_SCOPES = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type")
_CODE = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


class DebugInfo(NamedTuple):
    file: str | None = None
    line: int | None = None
    producer: str | None = None
    """The compiler and, from gcc or `clang -grecord-command-line`, its options."""


@lru_cache(maxsize=16)
def debug_file(elf: ElfFile, sysroot: str = "") -> ElfFile | None:
    """The separate debug file, where distributions install it. Only its build-id can show that it belongs."""
    if not elf.build_id or not elf.build_id.isalnum():
        return None
    paths = [f"{sysroot}/usr/lib/debug/.build-id/{elf.build_id[:2]}/{elf.build_id[2:]}.debug"]
    if link := elf.section(".gnu_debuglink"):
        folder, name = os.path.dirname(elf.path), os.path.basename(elf.string_at(link.offset))
        paths += [os.path.join(folder, name), os.path.join(folder, ".debug", name)]
    for path in paths:
        try:
            if (candidate := ElfFile(path)).build_id == elf.build_id:
                return candidate
        except InputError:
            continue
    return None


def debug_info(elf: ElfFile, address: int) -> DebugInfo:
    found = unit_at(elf, address)
    if found is None or _unpacked_size(elf) > MAX_DWARF_BYTES:
        return DebugInfo(producer=found.producer if found else None)
    try:
        dwarf = _parsed(elf)
        unit = dwarf.get_CU_at(found.offset)
        file, line = _line_at(dwarf, unit, address)
        if file and is_toolchain_source(file):
            file, line = next(
                (s for s in _call_sites(dwarf, unit, address) if not is_toolchain_source(s[0])), (file, line)
            )
        return DebugInfo(file, line, found.producer)
    except Exception:  # pyelftools has no one error for damaged DWARF: it raises anything from KeyError to ELFError
        return DebugInfo(producer=found.producer)


@lru_cache(maxsize=2)
def _parsed(elf: ElfFile) -> Any:
    """From the sections that are unpacked already, which pyelftools' own `ELFFile` would unpack again."""
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    # Each release of pyelftools requires more sections, as arguments named like `debug_info_sec`.
    sections: dict[str, Any] = {}
    for argument in (name for name in inspect.signature(DWARFInfo).parameters if name.endswith("_sec")):
        name = "." + argument.removesuffix("_sec")
        data = debug_section(elf, name) if name in _NEEDED_SECTIONS else None
        sections[argument] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0) if data else None
    return DWARFInfo(DwarfConfig(elf.header.order == "<", "", elf.header.word_size), **sections)


def is_toolchain_source(path: str) -> bool:
    """An intrinsic is inlined from the compiler's own header; the line that matters is the one that used it."""
    return bool(_TOOLCHAIN_SOURCE.search(path))


def _call_sites(dwarf: Any, unit: Any, address: int) -> list[tuple[str, int]]:
    """Of the inlined calls that lead to `address`, from the innermost outwards."""
    program = dwarf.line_program_for_CU(unit)
    sites = []
    pending = list(unit.get_top_DIE().iter_children())
    while pending:
        entry = pending.pop()
        if entry.tag in _SCOPES:
            pending += entry.iter_children()
        elif entry.tag in _CODE and _covers(dwarf, unit, address, entry):
            pending = list(entry.iter_children())
            if "DW_AT_call_line" in entry.attributes:
                file, line = (entry.attributes[name].value for name in ("DW_AT_call_file", "DW_AT_call_line"))
                sites.append((_file_name(unit, program, file), line))
    return sites[::-1]


def _unpacked_size(elf: ElfFile) -> int:
    word = elf.header.word_size  # `ch_size` is the second word of a compressed section
    order: Any = "little" if elf.header.order == "<" else "big"
    return sum(
        int.from_bytes(elf.read_at(s.offset + word, word), order) if s.flags & SHF_COMPRESSED else s.size
        for s in elf.sections
        if elf.section_name(s).startswith((".debug_", ".zdebug_"))
    )


def _covers(dwarf: Any, unit: Any, address: int, die: Any) -> bool:
    attributes = die.attributes
    low = attributes.get("DW_AT_low_pc") or unit.get_top_DIE().attributes.get("DW_AT_low_pc")
    base = low.value if low else 0
    if high := attributes.get("DW_AT_high_pc"):
        end = high.value + (0 if high.form.startswith("DW_FORM_addr") else base)
        return bool(base <= address < max(end, base + 1))  # gcc gives an inlined intrinsic an empty range
    if "DW_AT_ranges" not in attributes:
        return False
    for entry in dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit):
        if hasattr(entry, "base_address"):
            base = entry.base_address
        elif entry.begin_offset <= address - (0 if entry.is_absolute else base) < entry.end_offset:
            return True
    return False


def _line_at(dwarf: Any, unit: Any, address: int) -> tuple[str | None, int | None]:
    program = dwarf.line_program_for_CU(unit)
    previous = None
    for state in (entry.state for entry in program.get_entries() if entry.state):
        if previous and previous.address <= address < state.address:
            return (_file_name(unit, program, previous.file), previous.line) if previous.line else (None, None)
        # Of several rows for one address, gdb shows the last that starts a statement.
        if state.end_sequence:
            previous = None
        elif not (previous and previous.address == state.address and previous.is_stmt and not state.is_stmt):
            previous = state
    return None, None


def _file_name(unit: Any, program: Any, number: int) -> str:
    first = 0 if program["version"] >= 5 else 1
    entry = program["file_entry"][number - first]
    folder = program["include_directory"][entry.dir_index - first] if entry.dir_index >= first else b""
    # From DWARF 5 on, the first folder is itself the one that the compiler ran in.
    working = unit.get_top_DIE().attributes.get("DW_AT_comp_dir") if first or entry.dir_index else None
    return os.path.normpath(os.path.join(_text(working.value if working else b""), _text(folder), _text(entry.name)))


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")
