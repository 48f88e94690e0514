"""The code of a target: its bytes, instructions and functions, from memory where it holds them, else from files."""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

from gdbext.elf.debug_file import debug_file
from gdbext.elf.gopclntab import go_function_at
from gdbext.elf.symbols import function_at, is_thumb
from gdbext.elf.unwind import bounds_in, file_unwind_table, unwind_table
from gdbext.evidence.code.demangle import readable_name
from gdbext.evidence.code.image import CodeSource, Image, Search, load_image
from gdbext.evidence.code.modules import Module, Modules
from gdbext.evidence.platforms import platform
from gdbext.evidence.targets.target import Origin, Target
from gdbext.isa import ARCHITECTURES, architecture
from gdbext.isa.instruction import Architecture, Flow, Instruction, Kind, Syntax
from gdbext.isa.stubs import STUB_BYTES, slot_of_stub

if TYPE_CHECKING:
    from gdbext.evidence.code.jit import JitObjects

__all__ = ["MAX_FUNCTION_BYTES", "Extent", "Function", "Program"]

MAX_FUNCTION_BYTES = 1 << 20
_WINDOW_BYTES = 512
_WINDOW_INSTRUCTIONS = 64
_MAX_RESTARTS = 8

BoundsSource = Literal["symbol", "unwind-table", "window"]


class Extent(NamedTuple):
    name: str | None
    start: int
    end: int
    bounds: BoundsSource


class Function(NamedTuple):
    extent: Extent
    instructions: tuple[Instruction, ...]


class Program:
    def __init__(self, target: Target, search: Search | None = None, syntax: Syntax = "att") -> None:
        self.target = target
        self.search = search or Search()
        self.syntax = syntax
        self.modules = Modules(target)
        self._images: dict[Module, Image] = {}
        self._instruction_sets: dict[int, str] = {}

    @property
    def decodable(self) -> bool:
        return self.target.machine.name in ARCHITECTURES

    @property
    def images(self) -> list[Image]:
        """Those that have been needed so far."""
        return list(self._images.values())

    def note_state(self, pc: int | None, registers: Mapping[str, int]) -> None:
        """Records whether the code at `pc` is Arm or Thumb, which only the status register shows for sure."""
        if pc is not None and (name := platform(self.target.machine.name).instruction_set(registers)):
            self._instruction_sets[pc] = name

    def image_at(self, address: int) -> Image | None:
        module = self.modules.at(address)
        if module is not None and module not in self._images:
            self._images[module] = load_image(self.target, self.modules, module, address, self.search)
        return self._images[module] if module else None

    def code(self, address: int, size: int) -> tuple[bytes, CodeSource | None]:
        """Up to `size` bytes, from memory and then from the file, and where the first byte came from."""
        data = self.target.read(address, size)
        image = self.image_at(address) if len(data) < size else None
        rest = image.elf.read(address + len(data) - image.bias, size - len(data)) if image and image.elf else b""
        if data:
            return data + rest, "memory"
        if image and rest:
            return rest, "verified-file" if image.verified else "unverified-file"
        return b"", None

    def is_code(self, address: int) -> bool:
        """False only where something shows that the address is data."""
        image = self.image_at(address)
        if image and image.elf and (section := image.elf.section_at(address - image.bias)):
            return section.executable or self.extent_at(address) is not None
        return all(r.executable for r in self.target.regions if r.start <= address < r.end)

    def instruction_at(self, address: int) -> tuple[Instruction | None, CodeSource | None]:
        isa = self._isa_at(address)
        data, source = self.code(address, isa.longest_instruction)
        instruction = isa.decode(data, address, self.syntax) if data else None
        return (None, None) if instruction is None or instruction.kind is Kind.TRUNCATED else (instruction, source)

    def extent_at(self, address: int) -> Extent | None:
        """A sized symbol that contains the address, else the unwind table's entry. Never the nearest earlier symbol."""
        image = self.image_at(address)
        if image is None:
            return self._generated_extent(address)
        linked = address - image.bias
        symbol = self._symbol(image, linked)
        if symbol:
            name, start, size = symbol
            return Extent(self.readable(name), image.bias + start, image.bias + start + size, "symbol")
        bounds = self._unwind_bounds(image, linked)
        if bounds is None:
            return None
        start, end = (image.bias + edge for edge in bounds)
        return Extent(self._name_at(image, start), start, end, "unwind-table")

    def function_at(self, address: int) -> Function | None:
        """The function around `address`; where its bounds are unknown, a window from `address` on."""
        isa = self._isa_at(address)
        extent = self.extent_at(address)
        if extent and extent.end - extent.start <= MAX_FUNCTION_BYTES:
            data, _ = self.code(extent.start, extent.end - extent.start)
            if len(data) == extent.end - extent.start:
                return Function(extent, self._sweep(isa, data, extent.start))
        window = []
        for instruction in islice(
            isa.sweep(self.code(address, _WINDOW_BYTES)[0], address, self.syntax), _WINDOW_INSTRUCTIONS
        ):
            if instruction.kind in (Kind.INVALID, Kind.TRUNCATED):
                break
            window.append(instruction)
            # What follows may be another function, or data.
            if instruction.flow in (Flow.RETURN, Flow.JUMP, Flow.STOP):
                break
        if not window:
            return None
        end = address + sum(len(instruction.data) for instruction in window)
        return Function(Extent(extent.name if extent else None, address, end, "window"), tuple(window))

    def stub_slot(self, address: int) -> int | None:
        """If `address` is a PLT stub, the address of the GOT slot that it jumps through."""

        def got_address() -> int | None:
            image = self.image_at(address)
            table = image and image.elf and (image.elf.section(".got.plt") or image.elf.section(".got"))
            return image.bias + table.address if image and table else None

        return slot_of_stub(self.target.machine.name, self.code(address, STUB_BYTES)[0], address, got_address)

    def _generated_extent(self, address: int) -> Extent | None:
        generated = self.is_code(address) and self.target.read(address, 1)
        found = self._jit_objects.function_at(address) if generated else None
        return Extent(self.readable(found[0]) or None, found[1], found[1] + found[2], "symbol") if found else None

    @cached_property
    def _jit_objects(self) -> "JitObjects":
        from gdbext.evidence.code.jit import JitObjects

        return JitObjects(self.target, (self.image_at(module.start) for module in self.modules.all))

    def _isa_at(self, address: int) -> Architecture:
        name = self._instruction_sets.get(address, self.target.machine.name)
        if name == "arm" and address not in self._instruction_sets:
            image = self.image_at(address)
            thumb = is_thumb(image.elf, address - image.bias) if image and image.elf else None
            # Without a symbol, the code is most likely in the same state (Arm or Thumb) as the code at pc.
            name = next(iter(self._instruction_sets.values()), name) if thumb is None else "thumb" if thumb else name
        return architecture(name)

    def _sweep(self, isa: Architecture, data: bytes, start: int) -> tuple[Instruction, ...]:
        """Linear sweep. Inline data throws it off, so it restarts at a forward jump's target that it missed."""
        found = list(isa.sweep(data, start, self.syntax))
        for _ in range(_MAX_RESTARTS):
            starts = {i.address for i in found}
            inside = (
                i for i in found if i.flow is Flow.JUMP and (i.address or 0) < (i.target or 0) < start + len(data)
            )
            jump = next((i for i in inside if i.target not in starts), None)
            if jump is None or jump.target is None:
                break
            found[found.index(jump) + 1 :] = isa.sweep(data[jump.target - start :], jump.target, self.syntax)
        return tuple(found)

    def _symbol(self, image: Image, linked: int, starting_at: int | None = None) -> tuple[str, int, int] | None:
        elf = image.elf
        found = function_at(elf, linked, starting_at) or go_function_at(elf, linked) if elf else None
        if found is None and (separate := debug_file(elf or image.build_id, self.search.finder)):
            return function_at(separate, linked, starting_at)
        return found

    def _unwind_bounds(self, image: Image, linked: int) -> tuple[int, int] | None:
        if image.elf:
            return bounds_in(file_unwind_table(image.elf), linked)
        if image.header is None:
            return None
        in_memory = unwind_table(lambda at, size: self.target.read(image.bias + at, size), image.header, image.segments)
        return bounds_in(in_memory, linked)

    def _name_at(self, image: Image, start: int) -> str | None:
        """The name of a function that is known to start here."""
        if unsized := self._symbol(image, start - image.bias, start - image.bias):
            return self.readable(unsized[0])
        # gdb may have more symbols, from a debug server or a remote machine. But it may also have read a file that
        # we found to be another build, so ask it only if we accepted the file, or the file is remote only.
        if image.elf or (self.target.origin is Origin.REMOTE and image.problem and image.problem.kind == "missing"):
            found = self.target.debugger.symbol(start)
            return found[0] if found and found[1] == start else None
        return None

    def readable(self, name: str) -> str:
        return readable_name(name, self.target.debugger.demangle)
