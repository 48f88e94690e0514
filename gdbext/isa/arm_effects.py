"""How Arm instructions move values, from their text. AArch64 and 32-bit Arm write it much alike."""

import re
from collections.abc import Callable

from gdbext.isa.instruction import Flow
from gdbext.isa.tracing import FLAGS, Effect, Memory

__all__ = ["effect_of"]

_NUMBER = re.compile(r"(?:^|, )#?(-?(?:0x[0-9a-f]+|\d+))$")
_COMPARES = re.compile(r"f?c?cm[pn]e?|tst|teq")
_SELECTS = re.compile(r"f?csel|csetm?|cs?(?:inc|inv|neg)")
_SETS_FLAGS = re.compile(r"(?:add|sub|and|bic|neg|adc|sbc)s")
_PAIRS = re.compile(r"(?:ld|st)(?:n?p|rd)")


def effect_of(
    mnemonic: str,
    operands: str,
    flow: Flow,
    registers: Callable[[str], list[str]],
    word: int,
    conditional: bool = False,
    sets_flags: bool = False,
) -> Effect:
    """`registers` finds those in a piece of text, by their widest names. `word` is the size of the first of them."""
    outside, bracket, inside = operands.partition("[")
    named = tuple(registers(outside))
    condition = (FLAGS,) if conditional else ()
    memory = None
    if bracket and mnemonic.startswith(("ld", "st")):
        address = inside.partition("]")[0]
        base, index, *_ = [*registers(address), None, None]
        size = {"b": 1, "h": 2, "w": 4}.get(mnemonic[-1], word) * (2 if _PAIRS.fullmatch(mnemonic) else 1)
        memory = Memory(base, index, _number(address) or 0, size)
    if flow is not Flow.NEXT:
        return Effect(reads=(*(name for name in named if name != "pc"), *condition), load=memory, copies=True)
    if memory and mnemonic.startswith("st"):
        return Effect((), named + condition, store=memory, copies=len(named) == 1, selects=conditional)
    if memory:
        kept = named + condition if conditional else ()
        return Effect(named, kept, memory, copies=len(named) == 1 and not conditional, selects=conditional)
    if _COMPARES.fullmatch(mnemonic):
        return Effect((FLAGS,), named + ((FLAGS,) if "cc" in mnemonic else condition))
    if not named or mnemonic in ("push", "pop") or mnemonic.startswith(("ldm", "stm")):
        return Effect()
    first = named[:1] if registers(outside.partition(",")[0]) else ()
    writes = first + ((FLAGS,) if sets_flags or _SETS_FLAGS.fullmatch(mnemonic) else ())
    number, sources = _number(operands), named[len(first) :]
    if mnemonic in ("add", "sub", "and", "orr", "movk", "movt", "bfi") and operands.count(",") == 1:
        sources = named
    if conditional or _SELECTS.fullmatch(mnemonic):
        return Effect(writes, (*(named if conditional else sources), FLAGS), selects=True)
    if mnemonic == "orr" and number is not None:
        return Effect(writes, sources, sets_bits=True)
    value = None
    if mnemonic in ("mov", "movw", "adr", "adrp") and number is not None and not sources:
        value = Memory(offset=number)
    elif mnemonic in ("add", "sub") and number is not None and len(sources) == 1:
        value = Memory(sources[0], None, number if mnemonic == "add" else -number)
    elif mnemonic == "movt" and number is not None:
        value = Memory(sources[0], None, number << 16)
    elif mnemonic == "add" and len(sources) == 2:
        value = Memory(sources[0], sources[1])
    return Effect(writes, sources, value=value, copies=mnemonic == "mov" and not value, page=mnemonic == "adrp")


def _number(operands: str) -> int | None:
    found = _NUMBER.search(operands)
    return int(found[1], 16 if "x" in found[1] else 10) if found else None
