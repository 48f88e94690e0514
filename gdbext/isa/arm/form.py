"""An instruction's text, taken apart and spelled the same whichever disassembler wrote it."""

import re
from dataclasses import dataclass

from gdbext.isa.arm.table import RULES

__all__ = ["CONDITIONS", "COPROCESSOR", "ArmForm", "parse"]

# In the order of their encodings.
CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al")
COPROCESSOR = re.compile(r"(mrr?c|mcrr?|cdp|ldc|stc)2?l?$")
MAY_SET_FLAGS = re.compile(
    r"(ad[cd]|and|asr|bic|eor|ls[lr]|mov|mvn|neg|or[nr]|ror|rrx|rs[bc]|sbc|sub|mla|mul|[su]m(la|ul)l)$"
)
REGISTER_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "r13": "sp", "r14": "lr", "r15": "pc"}
ALIAS = re.compile(rf"\b({'|'.join(REGISTER_ALIASES)})\b")
SUFFIXES = re.compile(r"(\.[wn])?((?:\.(?:bf|[fipsu])?(?:8|16|32|64)){0,2})")
# An annotation starts with `;`, `@` or `<symbol>`; but old binutils writes an alignment as `[r0, @64]`.
ANNOTATION = re.compile(r"[;<]|@(?!\d+\])")


@dataclass(frozen=True, slots=True)
class ArmForm:
    name: str
    sets_flags: bool
    condition: str
    width: str
    """`.w`, `.n` or nothing."""
    types: str
    """Such as `.f32.s32`."""
    operands: str


def parse(text: str) -> ArmForm | None:
    """None unless the mnemonic is one of the A profile."""
    head, _, operands = " ".join(ANNOTATION.split(text.lower())[0].split()).partition(" ")
    stem = head.partition(".")[0]
    suffixes = SUFFIXES.fullmatch(head, len(stem))
    parts = _split(stem)
    if not parts or not suffixes:
        return None
    operands = ALIAS.sub(lambda found: REGISTER_ALIASES[found[0]], re.sub(r" ?, ?", ", ", operands))
    if COPROCESSOR.match(parts[0]):
        # binutils writes `15, 0, r0, cr13, cr0, {3}` for LLVM's `p15, #0, r0, c13, c0, #3`.
        operands = "p" + re.sub(r"[#{}]|0x(?=\d\b)", "", operands).replace("cr", "c").removeprefix("p")
    return ArmForm(*parts, suffixes[1] or "", suffixes[2], operands)


def _split(stem: str) -> tuple[str, bool, str] | None:
    if re.fullmatch("it[te]{0,3}", stem):
        return "it", False, ""
    endings = ["", stem[-2:]] if stem[-2:] in (*CONDITIONS, "cs", "cc") else [""]
    for condition in endings:
        name = stem.removesuffix(condition)
        if name in RULES:
            return name, False, condition
        if name.endswith("s") and MAY_SET_FLAGS.match(name[:-1]):
            return name[:-1], True, condition
    return None
