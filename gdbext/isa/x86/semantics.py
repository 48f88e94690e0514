"""What x86's integer instructions compute, as far as their operands are known."""

import operator
import re
from collections.abc import Callable
from functools import cache

from gdbext.isa.bits import ANYTHING, Bits, bit_for
from gdbext.isa.machine import BELOW, LESS, SIGN, ZERO, MachineState, Semantics, chosen
from gdbext.isa.tracing import FLAGS, Memory, Step
from gdbext.isa.x86.effects import Operand, effect_of, whole_register
from gdbext.isa.x86.tracer import X86Tracer

__all__ = ["load"]

_CONDITIONS = {"e": ZERO, "b": BELOW, "be": ZERO | BELOW, "s": SIGN, "l": LESS, "le": ZERO | LESS}
_CONDITIONS |= {"ne": ~ZERO, "ae": ~BELOW, "a": ~(ZERO | BELOW), "ns": ~SIGN, "ge": ~LESS, "g": ~(ZERO | LESS)}
_WIDTHS = ((r"[a-d][lh]|[sd]il|[sb]pl|r\d+[bl]", 8), (r"[a-d]x|[sd]i|[sb]p|r\d+w", 16), (r"e..|r\d+d", 32))
_WIDTHS_OF_REST = {"r": 64, "x": 128}
_LOGIC: dict[str, Callable[[Bits, Bits], Bits]] = {
    **dict.fromkeys(["and", "test", "pand", "andps"], operator.and_),
    **dict.fromkeys(["or", "por", "orps"], operator.or_),
    **dict.fromkeys(["xor", "pxor", "xorps"], operator.xor),
}
_INTERLEAVES = {"punpckldq": 32, "unpcklps": 32, "punpcklqdq": 64, "movlhps": 64}
_SIGN_EXTENDS = {"cbw": ("ax", "al"), "cwde": ("eax", "ax"), "cdqe": ("rax", "eax")}
_HIDDEN_RESULTS = (
    (re.compile(r"i?div|i?mul|cdq|cqo|cwd|rdtscp?|rdpkru|cmpxchg\w*|lahf|xlatb?"), ("ax", "dx", FLAGS)),
    (re.compile(r"rdtscp|v?pcmp[ei]stri\w*"), ("cx", FLAGS)),
    (re.compile(r"sahf|stc|clc|cmc|fu?comip?"), (FLAGS,)),
)
_ID_FLAG = 21
"""32-bit code flips this bit of EFLAGS to see whether there is a CPUID."""
_STRINGS = re.compile(r"(?:stos|movs|lods|scas|cmps)[bwdq]")


def load(reader: X86Tracer) -> Semantics:
    return X86Semantics(reader)


class X86Semantics:
    def __init__(self, reader: X86Tracer) -> None:
        self._reader = reader

    def perform(self, step: Step, machine: MachineState, linked: int | None) -> None:
        mnemonic, operands = self._reader.parts(step)
        doing = _X86Execution(machine, mnemonic, operands, linked)
        (doing.unknown if linked and not doing.has_address else getattr(doing, _method(mnemonic)))()

    def is_taken(self, step: Step, machine: MachineState) -> bool | None:
        return _holds(machine, self._reader.parts(step)[0].removeprefix("j"))

    def target(self, step: Step, machine: MachineState, linked: int | None) -> int | None:
        mnemonic, operands = self._reader.parts(step)
        return _X86Execution(machine, mnemonic, operands, linked).read(operands[0]).low(self._reader.bitness).number


class _X86Execution:
    """One instruction. `_METHODS` says which of these performs it."""

    def __init__(self, machine: MachineState, mnemonic: str, operands: list[Operand], linked: int | None) -> None:
        self.machine, self.mnemonic, self.operands, self._linked = machine, mnemonic, operands, linked
        self.first, self.last = (operands[0], operands[-1]) if operands else (0, 0)
        self.width = self._width(self.first)

    @property
    def has_address(self) -> bool:
        return any(isinstance(operand, Memory) and not operand.base for operand in self.operands)

    def _width(self, operand: Operand) -> int:
        if isinstance(operand, str):
            return _register(operand)[2]
        return 8 * (operand.size if isinstance(operand, Memory) and operand.size else self.machine.word_size)

    def _address(self, place: Memory) -> Bits:
        address = self.machine[place.base] + Bits(place.offset) if place.base else Bits(self._linked or place.offset)
        return address + (self.machine[place.second] << place.shift) if place.second else address

    def read(self, operand: Operand) -> Bits:
        if isinstance(operand, str):
            name, shift, width = _register(operand)
            return (self.machine[name] >> shift if shift else self.machine[name]).low(width)
        if isinstance(operand, Memory):
            return self.machine.load(self._address(operand), self._width(operand) // 8)
        return Bits(operand)

    def write(self, operand: Operand, value: Bits) -> None:
        if isinstance(operand, str):
            name, shift, width = _register(operand)
            self.machine[name] = value.low(width) if width >= 32 else self.machine[name].with_field(shift, width, value)
        elif isinstance(operand, Memory):
            self.machine.store(self._address(operand), self._width(operand) // 8, value, operand.offset)

    def nothing(self) -> None:
        pass

    def unknown(self) -> None:
        machine = self.machine
        if _STRINGS.fullmatch(self.mnemonic) and all(self._width(operand) < 128 for operand in self.operands):
            if self.mnemonic.startswith(("stos", "movs")):
                machine.forget_object(machine["di"])
            written: tuple[str, ...] = ("di", "si", "cx", FLAGS, *("ax",) * self.mnemonic.startswith("lods"))
        else:
            effect = effect_of(self.mnemonic, self.operands, machine.word_size)
            if effect.store:
                machine.store(self._address(effect.store), effect.store.size or machine.word_size, ANYTHING)
            hidden = (names for pattern, names in _HIDDEN_RESULTS if pattern.fullmatch(self.mnemonic))
            written = sum(hidden, effect.writes)
        for name in written:
            machine[name] = ANYTHING

    def move(self) -> None:
        self.write(self.first, self.read(self.last))

    def move_part(self) -> None:
        self.write(self.first, self.read(self.last).low(32 if self.mnemonic == "movd" else 64))

    def sign_extend(self) -> None:
        to, source = _SIGN_EXTENDS.get(self.mnemonic) or (self.first, self.last)
        self.write(to, self.read(source).signed(self._width(source)))

    def lea(self) -> None:
        self.write(self.first, self._address(self.last) if isinstance(self.last, Memory) else ANYTHING)

    def exchange(self) -> None:
        first, last = self.read(self.first), self.read(self.last)
        for operand, value in sorted([(self.first, last), (self.last, first)], key=lambda p: isinstance(p[0], str)):
            self.write(operand, value)

    def push(self) -> None:
        machine, value = self.machine, self.read(self.first)
        if not self.operands:
            value = ANYTHING.with_field(_ID_FLAG, 1, machine.registers.get("id", Bits(0)))
        machine["sp"] -= Bits(machine.word_size)
        machine.store(machine["sp"], machine.word_size, value)

    def pop(self) -> None:
        machine = self.machine
        if self.mnemonic == "leave":
            machine["sp"] = machine["bp"]
        value = machine.load(machine["sp"], machine.word_size)
        machine["sp"] += Bits(machine.word_size)
        if self.operands:
            self.write(self.first, value)
        elif self.mnemonic == "leave":
            machine["bp"] = value
        else:
            machine[FLAGS], machine["id"] = ANYTHING, (value >> _ID_FLAG).low(1)

    def logic(self) -> None:
        clears = self.first == self.last and "xor" in self.mnemonic
        result = Bits(0) if clears else _LOGIC[self.mnemonic](self.read(self.first), self.read(self.last))
        if self.width <= 64:
            sign = result >> self.width - 1
            self.machine.set_flags(result.low(self.width), Bits(0), sign, sign)
        if self.mnemonic != "test":
            self.write(self.first, result)

    def invert(self) -> None:
        self.write(self.first, ~self.read(self.first))

    def subtract(self) -> None:
        first, second = self.read(self.first), self.read(self.last)
        if self.mnemonic == "neg":
            first = Bits(0)
        elif self.first == self.last:
            first = second = Bits(0)
        self.machine.compare(first, second, self.width)
        if self.mnemonic != "cmp":
            self.write(self.first, first - second)

    def add(self) -> None:
        machine, mnemonic, width = self.machine, self.mnemonic, self.width
        carry = bit_for(machine.holds(BELOW))
        first, second = self.read(self.first), Bits(1) if mnemonic in ("inc", "dec") else self.read(self.last)
        if mnemonic == "sbb" and self.first == self.last:
            first = second = Bits(0)
        apply = operator.sub if mnemonic in ("dec", "sbb") else operator.add
        more = carry if mnemonic in ("adc", "sbb") else Bits(0)
        result = apply(apply(first, second.low(width)), more)
        exact = apply(apply(first.signed(width), second.signed(width)), more)
        carry = carry if mnemonic in ("inc", "dec") else result >> width
        machine.set_flags(result.low(width), carry, result >> width - 1, exact >> width)
        self.write(self.first, result)

    def multiply(self) -> None:
        if len(self.operands) == 1:
            return self.unknown()
        self.machine[FLAGS] = ANYTHING
        return self.write(self.first, self.read(self.operands[-2]) * self.read(self.last))

    def shift(self) -> None:
        value, width = self.read(self.first), self.width
        count = self.read(self.last).low(6 if width == 64 else 5).number if len(self.operands) > 1 else 1
        if count is None:
            return self.unknown()
        if self.mnemonic in ("shl", "sal"):
            result, carry = value << count, value << count >> width
        else:
            value = value.signed(width) if self.mnemonic == "sar" else value
            result, carry = value >> count, value << 1 >> count
        if count:
            carry = carry if count < width else ANYTHING
            self.machine.set_flags(result.low(width), carry, result >> width - 1, ANYTHING)
        return self.write(self.first, result)

    def bit(self) -> None:
        index = self.read(self.last).number
        if index is None or (isinstance(self.first, Memory) and index >= self.width):
            return self.unknown()
        value, index = self.read(self.first), index % self.width
        self.machine[FLAGS] = ANYTHING.with_field(1, 1, value >> index)
        if self.mnemonic != "bt":
            self.write(self.first, value.with_field(index, 1, Bits(self.mnemonic == "bts")))
        return None

    def set_if(self) -> None:
        self.write(self.first, bit_for(_holds(self.machine, self.mnemonic.removeprefix("set"))))

    def move_if(self) -> None:
        truth = _holds(self.machine, self.mnemonic.removeprefix("cmov"))
        self.write(self.first, chosen(truth, self.read(self.last), self.read(self.first)))

    def interleave(self) -> None:
        ours, theirs, lane = self.read(self.first), self.read(self.last), _INTERLEAVES.get(self.mnemonic, 64)
        if self.width != 128:
            return self.unknown()
        result = Bits(0)
        for low in range(0, 64, lane):
            result = result.with_field(2 * low, lane, ours >> low).with_field(2 * low + lane, lane, theirs >> low)
        return self.write(self.first, result)

    def cpuid(self) -> None:
        machine = self.machine
        leaf, subleaf = machine["ax"].low(32).number, machine["cx"].low(32).number
        answer = [ANYTHING] * 4 if leaf is None else machine.answers.cpuid(leaf, subleaf)
        for name, value in zip(("ax", "bx", "cx", "dx"), answer, strict=True):
            machine[name] = value.low(32)

    def xgetbv(self) -> None:
        value = self.machine.answers.xcr0() if self.machine["cx"].low(32).number == 0 else ANYTHING
        self.machine["ax"], self.machine["dx"] = value.low(32), (value >> 32).low(32)


_METHODS = {
    "nothing": r"nop|endbr\d+|pause|[lms]fence|prefetch\w*",
    "move": r"mov|movabs|movzx|mov[au]p[sd]|movdq[au]",
    "move_part": r"mov[dq]",
    "sign_extend": "|".join(["movsxd?", *_SIGN_EXTENDS]),
    "exchange": r"xchg",
    "push": r"push|pushf[dq]",
    "pop": r"pop|popf[dq]|leave",
    "logic": "|".join(_LOGIC),
    "invert": r"not",
    "subtract": r"sub|cmp|neg",
    "add": r"add|adc|sbb|inc|dec",
    "multiply": r"imul",
    "shift": r"s[ah][lr]",
    "bit": r"bt[sr]?",
    "set_if": r"set\w{1,2}",
    "move_if": r"cmov\w+",
    "interleave": "|".join(["movhps", *_INTERLEAVES]),
    **{name: name for name in ("lea", "cpuid", "xgetbv")},
}


@cache
def _method(mnemonic: str) -> str:
    return next((name for name, pattern in _METHODS.items() if re.fullmatch(pattern, mnemonic)), "unknown")


def _holds(machine: MachineState, condition: str) -> bool | None:
    return machine.holds(_CONDITIONS[condition]) if condition in _CONDITIONS else None


@cache
def _register(name: str) -> tuple[str, int, int]:
    """Its whole register, and the first of its bits there and how many."""
    width = next((width for pattern, width in _WIDTHS if re.fullmatch(pattern, name)), None)
    return whole_register(name), 8 * (width == 8 and name[1] == "h"), width or _WIDTHS_OF_REST.get(name[:1], 512)
