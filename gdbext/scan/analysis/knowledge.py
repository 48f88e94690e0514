"""What is known of a file's memory at any time: its constants, and the variables and fields that hold answers."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from itertools import filterfalse

from gdbext.cpu.answers import CpuAnswers
from gdbext.isa.machine import AbstractMachine, part_of
from gdbext.isa.tracing import Use
from gdbext.isa.values import ADDRESS, UNKNOWN, Input, Value, either
from gdbext.scan.analysis.summary import ANSWER, ASSUMED, CHOSEN, CPU, FIELD, INITIAL
from gdbext.scan.program.links import Links

__all__ = ["CROWDED", "LARGEST_RECORD", "Knowledge", "word_of"]

_MOST_OPTIONS = 4
LARGEST_RECORD = 64
CROWDED = 1024
"""Below this offset, objects of many types have a field."""
_LONGEST_NAME = 256
_SETS_ENVIRONMENT = re.compile(r"setenv|putenv|_*environ")
_ROW_WORDS = 4
"""How far from a pointer to code the rest of its row may be."""


def word_of(address: int) -> int:
    return address & ~7


class Knowledge:
    def __init__(self, links: Links, answers: CpuAnswers, elsewhere: Mapping[str, Value]) -> None:
        """`elsewhere` has the results of other files' functions that tell of the CPU."""
        self.links, self.layout, self.answers, self.elsewhere = links, links.layout, answers, elsewhere
        self.tracked: set[int] = set()
        """The bytes of the variables whose writers have all been interpreted."""
        self.stores: dict[int, dict[tuple[int, int], frozenset[Value]]] = {}
        """By word, what is stored there."""
        self.overridden: set[int] = set()
        """The bytes that may also get a value that is no answer."""
        self.escaped: set[int] = set()
        """Those whose address is in memory, or with code that was not followed."""
        self.published: set[int] = set()
        """Those that are exported."""
        self.set_at_start: set[int] = set()
        """The variables whose initial value a constructor replaces."""
        self.fields: dict[tuple[int | None, int, int], Value] = {}
        """By the variable that points at the object, if any, and the offset and size."""
        self.aliased: set[int] = set()
        """The bytes that a store at some index may reach."""
        slots = (slot for slot, name in self.layout.imports.items() if name == "__cpu_model")
        self.gcc_record = next((Input(slot, self.layout.word_size) for slot in slots), None)
        """The pointer to it, where the file uses that of libgcc_s."""
        self.getenv: set[int] = set()
        """A static program's own."""
        self.names_set: set[int | None] = set()
        """As in `Summary`, of the whole file."""
        self.epoch = 0
        self.changed: dict[int, int] = {}
        """When each key of `Summary.reads` last came to mean something else."""
        self._options: dict[tuple[int, int], list[Value]] = {}

    def note_change(self, keys: Iterable[int]) -> None:
        self.epoch += 1
        self.changed.update(dict.fromkeys(keys, self.epoch))
        self._options.clear()

    def clear(self) -> None:
        self.tracked, self.fields = set(), {}
        self.note_change(())

    def as_loaded(self, address: int, size: int) -> Value | None:
        """None for what another file supplies."""
        layout = self.layout
        if address not in layout.extent or address - address % layout.word_size in layout.imports:
            return None
        if size == layout.word_size and (pointer := layout.pointers.get(address)) is not None:
            return Value(pointer, 0, ADDRESS)
        return Value(int.from_bytes(layout.read(address, size), "little"))

    def is_constant(self, address: int, size: int) -> bool:
        """A static program's C library sets some variables before it makes them read-only."""
        layout = self.layout
        return layout.is_constant(address) and bool(
            layout.imports or address not in layout.relro or not self.links.writers(address, size)
        )

    def constant(self, address: int, size: int) -> Value | None:
        """Assumption: a pointer to code that no instruction overwrites keeps its value, as does the rest of its row."""
        links, step = self.links, self.layout.word_size
        if self.is_constant(address, size):
            return self.as_loaded(address, size)
        first = address - address % step
        row = range(first - _ROW_WORDS * step, first + _ROW_WORDS * step, step)
        is_pointer = size == step and links.points_at_code(address)
        if is_pointer or (any(map(links.points_at_code, row)) and not links.mentioning(address + 1, address + size)):
            found = None if links.writers(address, size) else self.as_loaded(address, size)
            return found and found.marked(ASSUMED)
        return None

    def record_at(self, address: int) -> range:
        """The structure that starts there: up to the next one whose address is taken."""
        later = range(address + 4 & ~3, address + LARGEST_RECORD, 4)
        return range(address, next((at for at in later if self.links.object_start(at, 1) == at), later.stop))

    def may_be_set(self, variable: Value) -> bool:
        """Assumption: but for calls of the imported `setenv` and `putenv`, code that sets a variable holds its name."""
        if None in self.names_set:
            return True
        if not self._near_environ or (at := variable.number) is None:
            return bool(self._near_environ) or not self.layout.imports
        links, name = self.links, self.layout.read(at, _LONGEST_NAME).partition(b"\0")[0]
        copies = {at, *links.places_of(name + b"\0")}
        held = any(
            links.slots_holding(at, at + 1) or links.mentioning(at, at + 1) & self._near_environ for at in copies
        )
        return held or not copies.isdisjoint(self.names_set) or self.layout.data.find(name + b"=") >= 0

    @cached_property
    def _near_environ(self) -> set[int]:
        """The functions that lead in three calls to `setenv`, `putenv` or `environ`."""
        links, pointers = self.links, self.layout.pointers
        read = (at for function in self.getenv for at, use in links.references(function) if use is Use.READ)
        variables = (pointers.get(at, at) if self.layout.is_fixed(at) else at for at in read)  # a static `environ`
        found = links.calling(_SETS_ENVIRONMENT.fullmatch).union(*(links.users(at, at + 1) for at in variables))
        found = set(filterfalse(links.is_dead, found - self.getenv))
        for _ in range(3):
            found = found.union(*map(links.callers, found))
        return found

    def is_plain_data(self, address: int) -> bool:
        """Constants among which the loader puts no pointers."""
        layout = self.layout
        movable = not (layout.absolute or layout.fixups or address in layout.relro)
        return movable and layout.is_constant(address) and self.links.census.function_at(address) is None

    def options(self, address: int, size: int) -> list[Value]:
        """The values that a variable may have. None are known of one that is not tracked."""
        if address not in self.tracked and address + size - 1 not in self.tracked:
            return []
        if (address, size) not in self._options:
            self._options[address, size] = self._values(address, size)
        return self._options[address, size]

    def _values(self, address: int, size: int) -> list[Value]:
        first, end = self.as_loaded(address, size), address + size
        if first is None:
            return []
        stores = self.stores.get(word_of(address), {}) | self.stores.get(word_of(end - 1), {})
        whole, parts = set[Value](), list[tuple[int, int, Value]]()
        for (at, length), values in stores.items():
            if at <= address and end <= at + length:
                whole |= {part_of(value, address - at, size) for value in values}
            elif at < end and address < at + length:
                parts += ((at, length, value) for value in values)
        if parts:
            machine = AbstractMachine(self.layout.word_size)
            machine.write(None, address, size, reduce(either, whole, first))
            for at, length, value in parts:
                machine.write(None, at, length, either(machine.read(None, at, length), value))
            whole = {machine.read(None, address, size)}
        # Assumption: no store at an unknown index hits an answer, and no other file writes over the CPU's own bits.
        aliased = self.aliased if whole else set()
        for exposed, trusted in ((self.overridden, 0), (self.escaped, 0), (self.published, CPU), (aliased, ANSWER)):
            if not exposed.isdisjoint(range(address, end)) and not any(value.marks & trusted for value in whole):
                whole = {part_of(UNKNOWN, 0, size)}
        # One that nothing sets on this CPU has been chosen to stay as it is.
        marks = CHOSEN if not whole or any(value.marks & ANSWER for value in whole) else 0
        found = sorted({value[:2]: value.marked(marks) for value in whole}.values(), key=lambda value: value[:2])
        found = [reduce(either, found)] if len(found) > _MOST_OPTIONS else found
        if found and (address in self.set_at_start or any(value[:2] == first[:2] for value in found)):
            return found
        return [first.marked(marks | INITIAL), *found]

    def field(self, owner: int | None, offset: int, size: int) -> Value | None:
        """Assumption: an object of unknown origin holds an answer at an offset at which some object is given one.

        Its first word never counts: tags, and what any pointer points at, are there. Up to `CROWDED`, `State.truth`
        trusts it only where a function chooses between a kernel and other code.
        """
        found = self.fields.get((owner, offset, size)) if owner is not None or offset >= self.layout.word_size else None
        return found and Value(found.ones, found.unknown, FIELD | CHOSEN * (offset >= CROWDED or owner is not None))
