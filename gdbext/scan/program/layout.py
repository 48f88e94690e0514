"""A file as the loader or the linker would lay it out: its code, its pointers, and its entry points."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from gdbext.elf.mapped import Data
from gdbext.isa import tracer
from gdbext.isa.tracing import TERMINATORS, Step, Tracer

__all__ = ["Layout", "Name", "Piece", "Root", "linked_by"]

# Matches the top bytes of words. Most Arm instructions have the condition "always" (0xE); Thumb seldom has such a run.
_ARM_RUN = re.compile(rb"(?:[\xe0-\xef][^\xe0-\xef]?){8,}")
_ALWAYS = bytes(range(0xE0, 0xF0))
_LEAST_SHARE_IN_ARM = 0.35
_SHORTEST_THUMB = 32
"""In bytes. A shorter gap between two runs of Arm code is taken for conditional Arm instructions or constants."""
_LONGEST_STRETCH = 3 << 19
"""In bytes. Longer code is cut, even within a function, to bound the memory that its decoded instructions take."""


class Piece(NamedTuple):
    address: int
    size: int
    offset: int
    """In the file."""
    constant: bool


class Root(Enum):
    """Code that the loader, the C runtime or Python's import runs, with no call from the user's code."""

    ENTRY = "the entry point"
    CONSTRUCTOR = "a constructor"
    DESTRUCTOR = "a destructor"
    MODULE = "the Python module's initialiser"
    RESOLVER = "an IFUNC resolver"


class Name(NamedTuple):
    function: str | None
    address: int
    """As objdump shows it."""
    member: str | None = None


@dataclass
class Layout:
    arch: str
    word_size: int
    data: Data
    name_at: Callable[[int, int], Name]
    """Takes an address, and the start of the function around it."""
    pieces: list[Piece] = field(default_factory=list)
    """By rising address."""
    extent: range = range(0)
    code: list[tuple[int, int]] = field(default_factory=list)
    functions: dict[int, int] = field(default_factory=dict)
    """Maps each function's start to its end. If the size is not recorded, the end equals the start."""
    variables: dict[int, int] = field(default_factory=dict)
    """The size of each that a symbol names."""
    not_code: list[tuple[int, int]] = field(default_factory=list)
    """What symbols mark as data within `code`."""
    thumb: dict[int, bool] = field(default_factory=dict)
    unmarked_thumb: bool = False
    """Code that no symbol names may be Thumb, even if all that is named is not."""
    stubs: list[range] = field(default_factory=list)
    """The PLT sections."""
    offset_tables: list[range] = field(default_factory=list)
    """The GOT sections. The loader fills them in, and the program never changes them."""
    unwinding: list[tuple[int, int]] = field(default_factory=list)
    """The unwind tables, which refer to every function."""
    relro: range = range(0)
    """What the loader makes read-only once it has filled it in."""
    thread_data: range = range(0)
    """The initial values of thread-local variables, which code gets at only through copies."""
    thread_block: range = range(0)
    """The addresses that stand for one thread's copy, where that is modelled."""
    pointers: dict[int, int] = field(default_factory=dict)
    """Maps the address of each pointer (a slot) to its initial value, an address in this file."""
    imports: dict[int, str] = field(default_factory=dict)
    """Maps a slot to the name of the symbol that another file supplies for it."""
    roots: dict[int, Root] = field(default_factory=dict)
    exports: set[int] = field(default_factory=set)
    """The functions and the data that other files can name."""
    interposed: set[int] = field(default_factory=set)
    """The exports that replace the C library's allocator, so that any code may call them unawares."""
    fixups: dict[int, int] = field(default_factory=dict)
    """In object files: maps the place of each relocation in code to the address that it resolves to."""
    absolute: bool = False
    """The file is not position-independent, so any constant may be an address."""
    catches: bool = True
    """It may have landing pads for exceptions."""
    has_go: bool = False
    go_level: str | None = None
    """The CPU level for which Go compiled it."""
    is_gos_own: Callable[[int], bool] = lambda function: False
    anchor: int | None = None
    """The address of the GOT, to which 32-bit position-independent code adds its offsets."""

    def read(self, address: int, size: int) -> bytes:
        piece = self.piece_at(address)
        if piece is None:
            return b""
        start = piece.offset + address - piece.address
        return self.data[start : min(start + size, piece.offset + piece.size)]

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, self.word_size), "little")

    def piece_at(self, address: int) -> Piece | None:
        index = bisect_left(self.pieces, (address + 1,)) - 1
        return (
            self.pieces[index]
            if index >= 0 and address - self.pieces[index].address < self.pieces[index].size
            else None
        )

    def fixups_in(self, start: int, end: int) -> dict[int, int]:
        places = self._fixup_places
        return {place: self.fixups[place] for place in places[bisect_left(places, start) : bisect_left(places, end)]}

    @cached_property
    def _fixup_places(self) -> list[int]:
        return sorted(self.fixups)

    @cached_property
    def is_module(self) -> bool:
        """Whether it is an extension module of Python's."""
        return Root.MODULE in self.roots.values()

    @property
    def code_bytes(self) -> int:
        return sum(high - low for low, high in self.code)

    def constants(self, but: Iterable[tuple[int, int]] = ()) -> Iterator[Piece]:
        """The read-only data. Code is included if there is no PLT and no fixup, as when section headers are missing."""
        code = sorted([*but, *(self.code if self.stubs or self.fixups else ())])
        for piece in (piece for piece in self.pieces if piece.constant):
            end = piece.address + piece.size
            inside = code[bisect_left(code, (piece.address, 0)) : bisect_left(code, (end, 0))]
            for low, high in _without([(piece.address, end)], inside):
                yield Piece(low, high - low, piece.offset + low - piece.address, True)

    def is_bounded(self, function: int) -> bool:
        """A symbol or an unwind table says where it ends. Else that is a guess."""
        return self.functions.get(function, 0) > function

    def is_stub(self, address: int) -> bool:
        return any(address in table for table in self.stubs)

    def is_fixed(self, slot: int) -> bool:
        return any(slot in table for table in self.offset_tables)

    def is_constant(self, address: int) -> bool:
        piece = self.piece_at(address)
        return piece is not None and (piece.constant or address in self.relro or self.is_fixed(address))

    def variable_at(self, address: int) -> int | None:
        index = bisect_right(self._variables, address)
        start = self._variables[index - 1] if index else 0
        return start if address < start + self.variables.get(start, 0) else None

    @cached_property
    def _variables(self) -> list[int]:
        return sorted(self.variables)

    def export_before(self, address: int) -> int | None:
        index = bisect_right(self._exports, address)
        return self._exports[index - 1] if index else None

    @cached_property
    def _exports(self) -> list[int]:
        return sorted(self.exports)

    def add_function(self, address: int, size: int = 0) -> int:
        """Returns the function's start: `address` without the low bit that marks Thumb code on 32-bit Arm."""
        if self.arch == "arm":
            self.thumb[address & ~1] = bool(address & 1)
            address &= ~1
        if self.functions.get(address, -1) < address + size:
            self.functions[address] = address + size
        return address

    def tracer_for(self, start: int, data: bytes) -> Tracer:
        if self.arch != "arm":
            return tracer(self.arch)
        if not self._has_thumb:
            return tracer("arm")
        thumb = self.thumb[start] if start in self.thumb else start % 4 != 0 or not _looks_like_arm(data)
        return tracer("thumb" if thumb else "arm")

    @cached_property
    def _has_thumb(self) -> bool:
        return self.unmarked_thumb or not self.thumb or any(self.thumb.values())

    def stretches(self, size: int) -> Iterator[range]:
        """All of the code by rising address, cut between functions into pieces of about `size` bytes."""
        starts = self._starts
        for low, high in _without(sorted(self.code), sorted(self.not_code)):
            while low < high:
                index = bisect_right(starts, low + size)
                while 0 < index < len(starts) and starts[index] < min(high, self.functions[starts[index - 1]]):
                    index += 1
                cut = min(starts[index] if index < len(starts) else high, high, low + _LONGEST_STRETCH)
                yield range(low, cut)
                low = cut

    def units(self, stretch: range) -> Iterator[tuple[int, int, bool]]:
        """Splits a stretch into (start, end, is a function of known size). The rest may be code, data or padding."""
        starts, functions, at, high = self._starts, self.functions, stretch.start, stretch.stop
        inside = starts[bisect_left(starts, at) : bisect_left(starts, high)]
        for start, following in zip(inside, [*inside[1:], high], strict=False):
            if start < at:  # a second entry point within the previous function
                continue
            if at < start:
                yield from self._between(at, start)
            if (end := functions[start]) > start:
                at = min(end, high)
                yield start, at, True
            else:
                at = following
                yield from self._between(start, at)
        if at < high:
            yield from self._between(at, high)

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self.functions)

    def _between(self, start: int, end: int) -> Iterable[tuple[int, int, bool]]:
        if self.arch != "arm" or not self._has_thumb:
            return ((start, end, False),)
        first = start + -start % 4
        runs = _ARM_RUN.finditer(self.read(first, end - first)[3::4])
        edges = (first + 4 * edge for run in runs for edge in run.span())
        cuts = sorted({start, end, self._end_of_marked_state(start, end), *edges})
        return ((low, high, False) for low, high in pairwise(self._changes_of_state(cuts)))

    def _end_of_marked_state(self, start: int, end: int) -> int:
        """How far a mark of Arm or Thumb at `start` holds: to the first jump or return, as the next code may differ."""
        data = self.read(start, end - start) if start in self.thumb else b""
        steps = self.tracer_for(start, data).steps(data, start)
        return next((min(step.end, end) for step in steps if step.flow in TERMINATORS), end)

    def _changes_of_state(self, cuts: list[int]) -> tuple[int, ...]:
        arm = [self.tracer_for(low, self.read(low, high - low)) is tracer("arm") for low, high in pairwise(cuts)]
        for n in range(1, len(arm) - 1):
            arm[n] |= arm[n - 1] and arm[n + 1] and cuts[n + 1] - cuts[n] < _SHORTEST_THUMB
        return (*(cut for n, cut in enumerate(cuts[:-1]) if n == 0 or arm[n] != arm[n - 1]), cuts[-1])


def linked_by(step: Step, fixups: Mapping[int, int]) -> int | None:
    """The address that the linker puts into an instruction."""
    at = next((at for at in range(step.address, step.end) if at in fixups), None)
    # x86 counts from the end of the instruction, and a relocation from the end of its field.
    return None if at is None else fixups[at] + max(step.end - at - 4, 0)


def _looks_like_arm(data: bytes) -> bool:
    """Whether enough words have the top byte 0xE?. Thumb's floating point has such bytes too, but in both halfwords."""
    top, middle = (len(part) - len(part.translate(None, _ALWAYS)) for part in (data[3::4], data[1::4]))
    return top >= max(_LEAST_SHARE_IN_ARM * (len(data) // 4), 3 * middle)


def _without(ranges: Iterable[tuple[int, int]], holes: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """`ranges` minus `holes`, both sorted. Where ranges overlap, as in a damaged file, the overlap is given once."""
    done = index = 0
    for low, high in ranges:
        low = max(low, done)
        while index < len(holes) and holes[index][0] < high:
            if low < holes[index][0]:
                yield low, holes[index][0]
            low, index = max(low, holes[index][1]), index + 1
        if low < high:
            yield low, high
        done = max(done, high)
