"""How x86 instructions move values, from a mnemonic and operands in Intel's order. No decoder is involved."""

import re
from collections.abc import Sequence
from functools import cache

from gdbext.isa.tracing import FLAGS, Effect, Memory

__all__ = ["ODD", "Operand", "effect_of", "whole_register"]

Operand = str | int | Memory
"""A register has its own name here, such as `al`."""

ODD = re.compile(
    r"(?:in|out)(?:s[bwd])?|int[1o]?|iret[dq]?|retf|enter|xlatb?|sti|cli|std|loopn?e|arpl|bound|l[defgs]s|lar|lsl|salc"
    r"|aa[adms]|da[as]|pushad?|popad?|fi(?:add|sub|mul|div|com)[rp]?|fb(?:ld|stp)|femms|pf\w+|sys(?:exit|ret)q?"
)
_COMPARES = re.compile(r"cmp|test|bt|v?ptest|v?u?comis[sd]")
_OVERWRITES = re.compile(r"v?mov\w*|v?cvt\w+|v?pshuf[dlh]w?|[lt]zcnt|popcnt|bs[fr]|bextr|andn|rorx|s[ah][lr]x")
_KEEPS_FLAGS = re.compile(r"not|bswap|rorx|s[ah][lr]x|v?mov\w*")
_ZEROES = re.compile(r"xor|sub|v?pxor|v?xorp[sd]")
_ASKS = {"cpuid": ("ax", "bx", "cx", "dx"), "xgetbv": ("ax", "dx")}
_GENERAL = re.compile(r"[er]?([abcd])[xlh]|[er]?([sd]i|[sb]p)l?|(r\d+)[dwbl]?")


@cache
def whole_register(name: str) -> str:
    """`ax` for al to rax, `r8` for r8d, `mm1` for xmm1 to zmm1."""
    if found := _GENERAL.fullmatch(name):
        return f"{found[1]}x" if found[1] else found[2] or found[3]
    return name.lstrip("xyz")


def effect_of(mnemonic: str, operands: Sequence[Operand], word: int) -> Effect:
    if mnemonic in _ASKS:
        return Effect(_ASKS[mnemonic], ("ax",) * (mnemonic == "cpuid"), asks_cpu=True)
    if not operands or mnemonic == "nop":
        return Effect()
    first, last = operands[0], operands[-1]
    memory = next((operand for operand in operands if isinstance(operand, Memory)), None)
    named = (whole_register(first),) if isinstance(first, str) else ()
    others = tuple(whole_register(operand) for operand in operands[1:] if isinstance(operand, str))
    stored = first if isinstance(first, Memory) else None
    if mnemonic.startswith("rdssp"):  # zero unless shadow stacks are on
        return Effect(named, asks_cpu=True)
    if mnemonic in ("call", "jmp"):
        return Effect(reads=named, load=memory, copies=True)
    if mnemonic[0] == "j":
        return Effect(reads=(FLAGS,))
    if mnemonic == "push":
        value = Memory(offset=first) if isinstance(first, int) else None
        return Effect((), named, memory, Memory("sp", None, -word, word), value, copies=True, pushes=word)
    if mnemonic == "pop":
        return Effect(named, (), Memory("sp", size=word), copies=True, pushes=-word)
    if mnemonic == "lea" and memory:
        return Effect(named, tuple(filter(None, (memory.base, memory.second))), value=memory)
    if mnemonic == "mov" and isinstance(last, int):
        return Effect(named, store=stored, value=Memory(offset=last))
    if mnemonic == "mov":
        return Effect(named, others, None if stored else memory, stored, copies=True)
    if _COMPARES.fullmatch(mnemonic):
        return Effect((FLAGS,), named + others, memory)
    if mnemonic.startswith("set"):
        return Effect(named, (FLAGS,), store=stored)
    if mnemonic.startswith("cmov"):
        return Effect(named, (*named, *others, FLAGS), memory, selects=True)
    if mnemonic in ("xchg", "xadd", "cmpxchg"):
        return Effect(named + others, named + others, memory, memory)
    flags = () if _KEEPS_FLAGS.fullmatch(mnemonic) or (named and named[0].startswith("mm")) else (FLAGS,)
    if len(operands) > 1 and operands[-2] == last and _ZEROES.fullmatch(mnemonic):
        return Effect(named + flags, value=Memory())
    if _OVERWRITES.fullmatch(mnemonic):
        return Effect(named + flags, others, None if stored else memory, stored)
    if mnemonic in ("add", "sub") and named and isinstance(last, int):
        return Effect(named + flags, named, value=Memory(named[0], None, last if mnemonic == "add" else -last))
    carry = (FLAGS,) if mnemonic in ("adc", "sbb") else ()
    return Effect(named + flags, named + others + carry, memory, stored, sets_bits=mnemonic == "or" and not others)
