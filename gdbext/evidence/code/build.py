"""How the code at an address was built, as far as its file records that."""

import re
from dataclasses import dataclass, replace

from gdbext.elf.debug_file import USUAL_PLACES, Finder, dwarf_holder
from gdbext.elf.dwarf.calls import compiled_from
from gdbext.elf.file import ElfFile
from gdbext.elf.gobuild import go_build_info
from gdbext.elf.gopclntab import go_function_at
from gdbext.elf.properties import x86_level_needed
from gdbext.elf.symbols import function_at, symbol_tables
from gdbext.evidence.code.build_flags import compiler_in, flags_in, is_native
from gdbext.records import Record

__all__ = ["Build", "build_of"]

_MANGLINGS = (
    (r"_ZN.*17h[0-9a-f]{16}E|_R[CINMXY]\w*\d", "rust"),
    (r"_Z(?!GV[a-z][MN])", "c++"),  # _ZGV names the vector variants of C functions too
    (r"_?\$[sS]", "swift"),
    (r"__\w+_MOD_", "fortran"),
)
_MAX_RECORD_BYTES = 1 << 20
_MAX_SEARCH_BYTES = 32 << 20
_RUST_START_UP = b"drop of the panic payload panicked"  # in `std::rt::lang_start_internal`
# rustc has the linker drop unused code. A program that imports all of these has kept the whole of Rust's `std`, so
# finding the start-up code in it does not show that `main` is Rust's.
_WHOLE_STD = (b"lchown\0", b"chroot\0", b"getaddrinfo\0", b"socketpair\0")
_PT_INTERP = 3
_ET_EXEC = 2


@dataclass(frozen=True, repr=False, eq=False)
class Build(Record):
    """The compiler and the options that some code was built with."""

    compiler: str | None
    """As `gcc 12.2.0`."""
    language: str | None
    flags: tuple[str, ...]
    """The options that affect the instruction set or traps. Also empty if the compiler recorded no options."""
    source: str
    """Read from `dwarf`, `go-build-info`, `symbol` or, file-wide, `command-line`, `comment`, `note`."""
    isa_level: str | None = None
    """As `x86-64-v3`, where the file is marked as needing more than the baseline."""
    native: bool = False
    """Built for the build machine's CPU. gcc records -march=native as that CPU's name."""
    flags_recorded: bool = False
    """The compiler recorded its command line, so an option that is not in `flags` was not given."""


def build_of(elf: ElfFile, address: int, finder: Finder = USUAL_PLACES) -> Build | None:
    """`address` is a link-time address."""
    build = _of_go(elf, address) or _of_compiled(elf, address, finder)
    if level := x86_level_needed(elf):
        return replace(build or Build(None, None, (), "note"), isa_level=level)
    return build


def _of_go(elf: ElfFile, address: int) -> Build | None:
    function = go_function_at(elf, address)
    # Go's pclntab may also list C functions that cgo linked in. Go's own names have a dot or start with `rt0_`.
    if function is None or (elf.section(".dynamic") and not re.search(r"\.|^_?rt0_", function[0])):
        return None
    version, settings = go_build_info(elf) or (None, [])
    flags = flags_in(" ".join(setting for setting in settings if setting.startswith("GO")))
    return Build(version and f"go {version}", "go", flags, "go-build-info")


def _of_compiled(elf: ElfFile, address: int, finder: Finder) -> Build | None:
    holder = dwarf_holder(elf, finder) or elf
    unit = compiled_from(holder, address, finder)
    symbol = function_at(holder, address) or function_at(elf, address)
    mangled = next((language for pattern, language in _MANGLINGS if symbol and re.match(pattern, symbol[0])), None)
    if unit and unit.producer:
        if unit.made_at_link_time:  # its options are the link's, which need not be this function's
            return Build(compiler_in(unit.producer), mangled, (), "dwarf")
        language = unit.language or mangled
        build = _from_text(unit.producer, language, "dwarf")
        if build.flags_recorded or language not in ("c", "c++"):
            return build
        recorded = _command_line(elf, language)
        return recorded if recorded and recorded.compiler == build.compiler else build
    if mangled in (None, "c++", "fortran") and (recorded := _command_line(elf, mangled)):
        return recorded
    compilers = {name for text in _strings(elf, ".comment") if (name := compiler_in(text))}
    if mangled == "rust" or (symbol is None and _is_stripped_rust_program(elf)):
        compilers, mangled = {name for name in compilers if name.startswith("rustc")}, "rust"
    compiler = compilers.pop() if len(compilers) == 1 and mangled != "swift" else None
    if mangled and symbol:
        return Build(compiler, mangled, (), "symbol")
    return Build(compiler, mangled, (), "comment") if compiler or mangled else None


def _from_text(text: str, language: str | None, source: str) -> Build:
    return Build(
        compiler_in(text), language, flags_in(text), source, native=is_native(text), flags_recorded=" -" in text
    )


def _command_line(elf: ElfFile, language: str | None) -> Build | None:
    """-frecord-gcc-switches does not say which code each command line built, so all of them must agree."""
    lines = _strings(elf, ".GCC.command.line")
    builds = {_from_text(line, language, "command-line") for line in lines}
    if len(builds) != 1:
        return None
    build = builds.pop()
    # clang records its path in place of its version.
    clangs = {name for text in _strings(elf, ".comment") if "clang" in text and (name := compiler_in(text))}
    return replace(build, compiler=clangs.pop()) if build.compiler is None and len(clangs) == 1 else build


def _strings(elf: ElfFile, name: str) -> list[str]:
    section = elf.section(name)
    data = elf.read_at(section.offset, section.size) if section and section.size <= _MAX_RECORD_BYTES else b""
    return [text for text in data.decode(errors="replace").split("\0") if text]


def _is_stripped_rust_program(elf: ElfFile) -> bool:
    """Rust's start-up code is linked only where `main` is Rust's; a program that only uses a Rust library lacks it."""
    constants = elf.section(".rodata")
    program = elf.header.type == _ET_EXEC or any(segment.type == _PT_INTERP for segment in elf.segments)
    if constants is None or not program or any(not table.dynamic for table in symbol_tables(elf)):
        return False
    imports = elf.section(".dynstr")
    if imports and all(
        name in elf.read_at(imports.offset, min(imports.size, _MAX_RECORD_BYTES)) for name in _WHOLE_STD
    ):
        return False
    start = min(constants.offset, len(elf.data))
    return elf.data.find(_RUST_START_UP, start, start + min(constants.size, _MAX_SEARCH_BYTES)) >= 0
