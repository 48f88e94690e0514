"""Following AArch64 code. A survey reads the words themselves; masks are from the Arm ARM, C4.1."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from gdbext.isa.aarch64.architecture import AArch64
from gdbext.isa.arm_effects import effect_of
from gdbext.isa.instruction import Demand, Flow, Instruction
from gdbext.isa.tracing import Effect, Look, Memory, Step, Survey, Tracer, Wanted, needed

__all__ = ["AArch64Tracer"]

_REGISTER = re.compile(r"\b(?:[wx](\d+)|[bhsdqvz](\d+)|w?(sp))\b")
_ASKS = re.compile(r"mrs x\d+, (?:id_aa64|midr)")
_ID_REGISTER = (0xFFFFF000, 0xD5380000)
# By a word's top byte.
_CALLS = frozenset({*range(0x14, 0x18), *range(0x94, 0x98)})
_BRANCHES = frozenset({0x54, 0x34, 0x35, 0xB4, 0xB5})
_TESTS = frozenset({0x36, 0x37, 0xB6, 0xB7})
_PAGES = frozenset(range(0x90, 0x100, 0x20))
_NEAR = frozenset(range(0x10, 0x80, 0x20))
_BY_OFFSET = frozenset({0x39, 0x79, 0xB9, 0xF9, 0x3D, 0xBD, 0xFD})
_ADD = 0x91
_BASELINE = _CALLS | _TESTS | _PAGES | _NEAR | _BRANCHES - {0x54} | {0x39, 0x79}
_FORM_ADDRESSES = _CALLS | _BRANCHES | _TESTS | _PAGES | _NEAR | _BY_OFFSET | {_ADD}
_MOST_WORDS = 1 << 20


class AArch64Tracer(Tracer):
    arguments = tuple(f"x{number}" for number in range(8))
    result, stack = "x0", "sp"
    preserved = frozenset({"sp", *(f"x{number}" for number in range(19, 30))})
    padding = bytes.fromhex("00 1f 20 03 d5")
    alignment = 4
    measuring = frozenset({"cntd"})

    def __init__(self, isa: AArch64) -> None:
        super().__init__(isa)
        self._demand = isa.demand
        self._step = lru_cache(1 << 16)(lambda unit: self.step_of(isa.decode(unit, 0)))
        self._plain: set[int] = set()
        self._others: dict[int, Demand | None] = {}
        """None for a word that is no instruction."""

    def steps(self, data: bytes, address: int) -> Iterator[Step]:
        for at in range(0, len(data), 4):
            step = self._step(data[at : at + 4])
            target = None if step.target is None else (address + at + step.target) % (1 << 64)
            yield Step(address + at, address + at + step.end, step.flow, target, *step[4:])

    def effect(self, step: Step) -> Effect:
        effect = _effect(step.raw.text or "", step.flow)
        if effect.value and step.raw.mnemonic in ("adr", "adrp"):
            here = step.address & ~0xFFF if effect.page else step.address
            return effect._replace(value=Memory(offset=(here + effect.value.offset) % (1 << 64)))
        return effect

    def look_of(self, found: Instruction) -> Look:
        # A word whose upper half is zero is `udf`, but far more often a small constant.
        return Look.ODD if found.mnemonic == "udf" and any(found.data) else super().look_of(found)

    def survey(self, data: bytes, address: int, wanted: Wanted) -> Survey:
        words = array("I", data[: len(data) & ~3])
        if len(self._plain) > _MOST_WORDS:
            self._plain.clear()
        demands: Counter[Demand] = Counter()
        doubtful = asks = False
        for word in set(words) - self._plain:
            if word >> 24 in _BASELINE:
                continue
            asks |= word & _ID_REGISTER[0] == _ID_REGISTER[1]
            if word not in self._others:
                demand = self._demand(word.to_bytes(4, "little")) if word >> 16 else None
                if demand and not needed(demand) and not asks:
                    self._plain.add(word)
                    continue
                self._others[word] = demand
            if (demand := self._others[word]) is None:
                doubtful = True
            elif demand := needed(demand):
                demands[demand] += words.count(word)
        return Survey(demands, () if wanted is Wanted.NONE else set(_addresses(words, address)), asks, doubtful)


def _addresses(words: "array[int]", start: int) -> Iterator[int]:
    """Registers are never forgotten: an address too many costs less than one too few."""
    known: dict[int, int] = {}
    for number, word in enumerate(words):
        top = word >> 24
        if top not in _FORM_ADDRESSES:
            continue
        if top == _ADD or top in _BY_OFFSET:
            if (base := known.get(word >> 5 & 31)) is not None:
                scale = 0 if top == _ADD else 4 if top == 0x3D and word & 1 << 23 else word >> 30
                found = base + ((word >> 10 & 0xFFF) << scale)
                if top == _ADD and word & 31 != 31:
                    known[word & 31] = found
                yield found
            continue
        here = start + 4 * number
        if top in _CALLS:
            yield here + 4 * _signed(word, 26)
        elif top in _BRANCHES or top in _TESTS:
            yield here + 4 * _signed(word >> 5, 19 if top in _BRANCHES else 14)
        elif top in _PAGES:
            known[word & 31] = (here & ~0xFFF) + (_signed(word >> 3 & ~3 | word >> 29 & 3, 21) << 12)
        else:
            yield here + _signed(word >> 3 & ~3 | word >> 29 & 3, 21)


def _signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value & sign - 1) - (value & sign)


@lru_cache(1 << 16)
def _effect(text: str, flow: Flow) -> Effect:
    mnemonic, _, operands = text.partition(" ")
    word = {"w": 4, "s": 4, "q": 16}.get(operands[:1], 8)
    effect = effect_of(mnemonic, operands, flow, _registers, word, conditional=mnemonic.startswith(("b.", "bc.")))
    return effect._replace(asks_cpu=True) if _ASKS.match(text) else effect


def _registers(text: str) -> list[str]:
    return [
        f"x{general}" if general else f"v{vector}" if vector else sp for general, vector, sp in _REGISTER.findall(text)
    ]
