"""What AArch64's integer instructions compute, as far as their operands are known."""

import operator
import re
from collections.abc import Callable
from functools import cache, lru_cache

from gdbext.isa.bits import ANYTHING, Bits, bit_for
from gdbext.isa.machine import BELOW, LESS, SIGN, ZERO, MachineState, Semantics, chosen
from gdbext.isa.tracing import FLAGS, Step, Tracer

__all__ = ["load"]

_CONDITIONS = {"eq": ZERO, "lo": BELOW, "ls": ZERO | BELOW, "mi": SIGN, "lt": LESS, "le": ZERO | LESS}
_CONDITIONS |= {"ne": ~ZERO, "hs": ~BELOW, "hi": ~(ZERO | BELOW), "pl": ~SIGN, "ge": ~LESS, "gt": ~(ZERO | LESS)}
_OPERAND = re.compile(r"\[[^\]]*\]!?|[^, ][^,]*")
_GENERAL = re.compile(r"[wx](\d+|zr)|w?sp")
_NUMBER = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_MODIFIER = re.compile(r"(ls[lr]|asr|([su])xt([bhwx]))(?: #?(\w+))?")
_ACCESS = re.compile(r"(?:ld(?:u?r|n?p|ar|apr)|st(?:u?r|n?p|lr))(s?)([bhw]?)")
_WIDTHS = {"b": 8, "h": 16, "w": 32, "s": 32, "q": 128}
_LOGIC: dict[str, Callable[[Bits, Bits], Bits]] = {
    **dict.fromkeys(["and", "ands", "tst"], operator.and_),
    **dict.fromkeys(["bic", "bics"], lambda first, second: first & ~second),
    "orr": operator.or_,
    "eor": operator.xor,
}


def load(reader: Tracer) -> Semantics:
    return AArch64Semantics(reader)


class AArch64Semantics:
    def __init__(self, reader: Tracer) -> None:
        self._reader = reader

    def perform(self, step: Step, machine: MachineState, linked: int | None) -> None:
        doing = _AArch64Execution(machine, step.raw.text or "")
        if linked is None and (method := _method(doing.mnemonic)) and doing.is_integer:
            getattr(doing, method)()
            return
        effect = self._reader.effect(step)
        if linked is None and effect.value and doing.mnemonic in ("adr", "adrp"):
            doing.write(doing.operands[0], Bits(effect.value.offset))
        else:
            doing.unknown(effect.writes)

    def is_taken(self, step: Step, machine: MachineState) -> bool | None:
        doing = _AArch64Execution(machine, step.raw.text or "")
        if not doing.mnemonic.endswith("z"):
            return _holds(machine, doing.mnemonic.partition(".")[2])
        value = doing.read(doing.operands[0])
        truth = (value & Bits(1 << doing.number(1)) if doing.mnemonic.startswith("tb") else value).truth
        return None if truth is None else truth == doing.mnemonic.endswith("nz")

    def target(self, step: Step, machine: MachineState, linked: int | None) -> int | None:
        doing = _AArch64Execution(machine, step.raw.text or "")
        return doing.read(doing.operands[0]).number if doing.operands else None


class _AArch64Execution:
    """One instruction. `_METHODS` says which of these performs it."""

    def __init__(self, machine: MachineState, text: str) -> None:
        self.machine = machine
        self.mnemonic, self.operands = _parts(text)
        self.width = _width(self.operands[0]) if self.operands else 64

    @property
    def is_integer(self) -> bool:
        """Or a load or a store, of any register."""
        if _ACCESS.fullmatch(self.mnemonic):
            return any(operand.startswith("[") for operand in self.operands) and self.operands[0][0] not in "zp"
        return bool(self.operands and _GENERAL.fullmatch(self.operands[0]))

    def number(self, index: int) -> int:
        return self.read(self.operands[index]).ones

    def read(self, operand: str, *modifiers: str) -> Bits:
        if number := _NUMBER.fullmatch(operand):
            value = Bits(int(number[1], 0))
        elif _GENERAL.fullmatch(operand):
            value = Bits(0) if operand.endswith("zr") else self.machine[_whole(operand)].low(_width(operand))
        else:
            return ANYTHING
        return self._modified(value, modifiers[0]) if modifiers else value

    def _modified(self, value: Bits, modifier: str) -> Bits:
        if not (found := _MODIFIER.fullmatch(modifier)):
            return ANYTHING
        count = int(found[4] or "0", 0)
        if found[2]:
            value = (value.signed if found[2] == "s" else value.low)(_WIDTHS.get(found[3], 64))
        elif found[1] != "lsl":
            return (value.signed(self.width) if found[1] == "asr" else value) >> count
        return value << count

    def write(self, operand: str, value: Bits) -> None:
        if _GENERAL.fullmatch(operand):
            self.machine[_whole(operand)] = value.low(_width(operand))

    def unknown(self, written: tuple[str, ...]) -> None:
        """One that names memory may write to it, to its base and to any of its registers."""
        for at, place in enumerate(self.operands):
            if place.startswith("[") and not self.mnemonic.startswith("prf"):
                base = place.strip("[]!").partition(",")[0]
                if not self.mnemonic.startswith(("ldx", "ldax")):
                    self.machine.store(self.read(base), 16, ANYTHING)
                moves = place.endswith("!") or at + 1 < len(self.operands)
                for operand in (*self.operands[:at], *[base] * moves):
                    self.write(operand, ANYTHING)
        for name in written:
            self.machine[name] = ANYTHING

    def access(self) -> None:
        at = next(at for at, operand in enumerate(self.operands) if operand.startswith("["))
        registers, place, after = self.operands[:at], self.operands[at], self.operands[at + 1 :]
        base, *offset = place.strip("[]!").split(", ")
        address = self.read(base) + (self.read(*offset) if offset else Bits(0))
        ((signed, suffix),) = _ACCESS.findall(self.mnemonic)
        size = (_WIDTHS[suffix] if suffix else self.width) // 8
        for number, register in enumerate(registers):
            here = address + Bits(number * size)
            if self.mnemonic.startswith("ld"):
                value = self.machine.load(here, size)
                self.write(register, value.signed(8 * size) if signed else value)
            else:
                distance = self.read(*offset).number if offset else 0
                self.machine.store(here, size, self.read(register), distance and distance + number * size)
        if after or place.endswith("!"):
            self.write(base, address + (self.read(after[0]) if after else Bits(0)))

    def move(self) -> None:
        value = self.read(*self.operands[1:])
        self.write(self.operands[0], ~value if self.mnemonic == "mvn" else value)

    def move_part(self) -> None:
        to, value, *shift = self.operands
        at = int(shift[0].partition("#")[2], 0) if shift else 0
        self.write(to, self.read(to).with_field(at, 16, self.read(value)))

    def shift(self) -> None:
        count = self.read(self.operands[2]).number if len(self.operands) > 2 else 0
        modifier = "" if count is None else f"{self.mnemonic} {count % self.width}"
        self.write(self.operands[0], self.read(self.operands[1], modifier))

    def field(self) -> None:
        to, value, at, width = self.operands[0], self.read(self.operands[1]), self.number(2), self.number(3)
        old = self.read(to) if self.mnemonic.startswith("bf") else Bits(0)
        extracts = self.mnemonic in ("ubfx", "bfxil")
        self.write(to, old.with_field(0, width, value >> at) if extracts else old.with_field(at, width, value))

    def _sources(self) -> tuple[Bits, Bits]:
        first, *second = self.operands[self.mnemonic not in ("tst", "cmp", "cmn") :]
        return self.read(first), self.read(*second).low(self.width)

    def logic(self) -> None:
        result = _LOGIC[self.mnemonic](*self._sources())
        if self.mnemonic in ("tst", "ands", "bics"):
            self.machine.set_flags(result, Bits(1), result >> self.width - 1, result >> self.width - 1)
        if self.mnemonic != "tst":
            self.write(self.operands[0], result)

    def add(self) -> None:
        (first, second), width = self._sources(), self.width
        result = first - second if self.mnemonic.startswith("sub") else first + second
        if self.mnemonic in ("cmp", "subs"):
            self.machine.compare(first, second, width)
        elif self.mnemonic in ("cmn", "adds"):
            less = first.signed(width) + second.signed(width) >> width
            self.machine.set_flags(result.low(width), ~result >> width, result >> width - 1, less)
        if not self.mnemonic.startswith("cm"):
            self.write(self.operands[0], result)

    def compare_if(self) -> None:
        machine, truth, nzcv = self.machine, _holds(self.machine, self.operands[3]), Bits(self.number(2))
        machine.set_flags((~nzcv >> 2).low(1), ~nzcv >> 1, nzcv >> 3, nzcv >> 3 ^ nzcv)
        otherwise = machine[FLAGS]
        machine.compare(self.read(self.operands[0]), self.read(self.operands[1]), self.width)
        machine[FLAGS] = chosen(truth, machine[FLAGS], otherwise)

    def select(self) -> None:
        to, *sources, condition = self.operands
        truth, values = _holds(self.machine, condition), [self.read(source) for source in sources]
        if self.mnemonic in ("cset", "cinc"):
            self.write(to, sum(values, bit_for(truth)))
        else:
            self.write(to, chosen(truth, values[0], values[1] + Bits(self.mnemonic == "csinc")))


_METHODS = {
    "access": _ACCESS.pattern,
    "move": r"mov|mvn",
    "move_part": r"movk",
    "shift": r"ls[lr]|asr|[su]xt[bhw]",
    "field": r"ubfx|ubfiz|bfi|bfxil",
    "logic": "|".join(_LOGIC),
    "add": r"(?:add|sub)s?|cm[pn]",
    "compare_if": r"ccmp",
    "select": r"csel|csinc|cset|cinc",
}


@cache
def _method(mnemonic: str) -> str | None:
    return next((name for name, pattern in _METHODS.items() if re.fullmatch(pattern, mnemonic)), None)


@lru_cache(1 << 16)
def _parts(text: str) -> tuple[str, tuple[str, ...]]:
    mnemonic, _, operands = text.partition(" ")
    return mnemonic, tuple(_OPERAND.findall(operands))


def _holds(machine: MachineState, condition: str) -> bool | None:
    return machine.holds(_CONDITIONS[condition]) if condition in _CONDITIONS else None


def _width(register: str) -> int:
    return 64 if register == "sp" else _WIDTHS.get(register[0], 64)


def _whole(register: str) -> str:
    return "sp" if register.endswith("sp") else f"x{register[1:]}"
