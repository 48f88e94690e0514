"""The encoding behind text in which a disassembler gave numbers because it knew no name."""

import re

__all__ = ["word_of"]

# Arm ARM C4.1, "System instructions", "System register move" and "Hints".
SYSTEM, READ, HINT = 0xD5000000, 1 << 21, 0xD503201F
OP0_SHIFT, FIELD_SHIFTS, HINT_SHIFT, HINTS = 19, (16, 12, 8, 5), 5, 128
NUMBER = r"(0x[0-9a-f]{1,2}|\d{1,3})"
REGISTER_NAME = re.compile(r"\bs([0-3])_([0-7])_c(1[0-5]|\d)_c(1[0-5]|\d)_([0-7])\b")
OPERATION = re.compile(r"#([0-7]), c(1[0-5]|\d), c(1[0-5]|\d), #([0-7])\b")
ZERO_REGISTER = 31


def word_of(mnemonic: str, operands: str) -> int | None:
    if mnemonic == "hint" and (found := re.fullmatch("#" + NUMBER, operands)):
        return HINT | int(found[1], 16 if "x" in found[1] else 10) % HINTS << HINT_SHIFT
    if mnemonic in ("mrs", "msr") and (found := REGISTER_NAME.search(operands)):
        op0, *fields = map(int, found.groups())
    elif mnemonic in ("sys", "sysl") and (found := OPERATION.search(operands)):
        op0, fields = 1, list(map(int, found.groups()))
    else:
        return None
    general = re.search(r"\bx(30|[12]?\d)\b", operands)
    word = SYSTEM | op0 << OP0_SHIFT | (READ if mnemonic in ("mrs", "sysl") else 0)
    word |= sum(field << shift for field, shift in zip(fields, FIELD_SHIFTS, strict=True))
    return word | (int(general[1]) if general else ZERO_REGISTER)
