"""From a mnemonic as some disassembler spells it to the vendor's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

__all__ = ["Reading", "readings"]


class Reading(NamedTuple):
    mnemonic: str
    implies_constant: bool = False
    """Whether the name stands for the last operand, as in `cmpltps`."""
    size: int | None = None
    """The bytes of a vector in memory, where a suffix gives them."""


ALIASES = {
    "cbtw": "cbw", "cwtl": "cwde", "cltq": "cdqe", "cwtd": "cwd", "cltd": "cdq", "cqto": "cqo", "movabs": "mov",
    "lcall": "call", "ljmp": "jmp", "lret": "retf", "movslq": "movsxd", "xlat": "xlatb", "fwait": "wait",
    "fcompi": "fcomip", "fucompi": "fucomip", "ud2a": "ud2", "ud2b": "ud1", "icebp": "int1", "sysretl": "sysret",
    "iretl": "iretd", "loopz": "loope", "loopnz": "loopne", "xstore-rng": "xstore",
    "xstorerng": "xstore", "movs": "movsb", "cmps": "cmpsb", "stos": "stosb", "lods": "lodsb", "scas": "scasb",
    "ins": "insb", "outs": "outsb", "fildll": "fild", "fistpll": "fistp", "fisttpll": "fisttp",
    # Go's assembler.
    "movou": "movdqu", "movo": "movdqa", "movoa": "movdqa", "movnto": "movntdq", "maskmovou": "maskmovdqu",
    "psllo": "pslldq", "psrlo": "psrldq", "movsd_xmm": "movsd", "cmpsd_xmm": "cmpsd",
    "movlqsx": "movsxd", "movlqzx": "mov", "pmaddwl": "pmaddwd", "pmululq": "pmuludq", "packsslw": "packssdw",
}  # fmt: skip
# Other names of conditions: Intel's, then Go's.
CONDITIONS = {
    "z": "e", "nz": "ne", "c": "b", "nae": "b", "nc": "ae", "nb": "ae", "na": "be", "nbe": "a", "pe": "p", "po": "np",
    "nge": "l", "nl": "ge", "ng": "le", "nle": "g",
    "eq": "e", "cs": "b", "cc": "ae", "ls": "be", "hi": "a", "mi": "s", "pl": "ns", "lt": "l", "gt": "g", "os": "o",
    "oc": "no", "ps": "p", "pc": "np",
}  # fmt: skip
CONDITIONAL = re.compile("(j|set(?:zu)?|c?f?cmov|ccmp|ctest|cmp(?=.*xadd))(.+?)(xadd)?")
OPPOSITES = {"ae": "nb", "a": "nbe", "e": "z", "ne": "nz", "ge": "nl", "g": "nle"}
PREDICATE = "(?:n?(?:eq|lt|le|ge|gt)|(?:un)?ord|false|true)(?:_[ou]?[qs])?"
PSEUDO_OPS = re.compile(
    f"(v?cmp){PREDICATE}([ps][sdh]|bf16)|(vpcmp|vpcom){PREDICATE}(u?[bwdq])|(v?pclmul)[lh]q[lh](qdq)"
    f"|(vcmpbf){PREDICATE}(16)"  # binutils 2.46
)
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("mov([sz])[bw][wlq]?", r"mov\1x"),
        ("mov[bw][wlq]([sz])x", r"mov\1x"),
        ("(movs|cmps|stos|lods|scas|ins|outs|pushf|popf|pusha|popa)l", r"\1d"),
        ("(fnsave|fsave|frstor|fldenv|fnstenv|fstenv)[wd]", r"\1"),
        ("xcrypt-(.*)", r"xcrypt\1"),
        ("(padd|psub|pshuf|psll|psrl|psra|pcmpeq|pcmpgt)l", r"\1d"),
        ("(punpck[lh])lq", r"\1dq"),
        ("(punpck[lh])wl", r"\1wd"),
        ("(cvt.*)s[lq](2.*|)", r"\1si\2"),
        ("(cvt.*)pl(2.*|)", r"\1dq\2"),
        ("imul3[wlq]", "imul"),
        ("cmov[wlq](..)", r"cmov\1"),
    )
]
VECTOR_SUFFIXES = {"x": 16, "y": 32, "z": 64}


def readings(name: str) -> Iterator[Reading]:
    """What `name` may stand for, the likeliest first. Most are no mnemonic at all."""
    yield from map(Reading, _synonyms(name))
    if pseudo := PSEUDO_OPS.fullmatch(name):
        yield Reading("".join(filter(None, pseudo.groups())), implies_constant=True)
    stem, suffix = name[:-1], name[-1]
    if suffix in VECTOR_SUFFIXES and name.startswith(("vcvt", "vfpclass", "cvt")):
        yield Reading(stem, size=VECTOR_SUFFIXES[suffix])
    # No conditional jump takes a suffix, and RISC-V has a `jal`.
    elif suffix in ("slqt" if name[0] == "f" else "bwlqd") and (name[0] != "j" or stem == "jmp"):
        yield from map(Reading, _synonyms(stem))


def _synonyms(name: str) -> Iterator[str]:
    names = [name, ALIASES.get(name, name)]
    names += [found.expand(replacement) for pattern, replacement in REWRITES if (found := pattern.fullmatch(name))]
    for known in dict.fromkeys(names):
        yield known
        if found := CONDITIONAL.fullmatch(known):
            condition = CONDITIONS.get(found[2], found[2])
            yield found[1] + (OPPOSITES.get(condition, condition) + "xadd" if found[3] else condition)
