"""Where a value may have come from, as bits."""

__all__ = [
    "ANSWER",
    "ANY_ARGUMENT",
    "ARGUMENTS",
    "CHOSEN",
    "CPU",
    "DATA",
    "FIELD",
    "FIRST_MARK",
    "FOREIGN",
    "LEFT_OVER",
    "MARKS",
    "NEAR_FIELD",
    "TESTED",
    "VERDICT",
]

CPU = 1
"""CPUID, the hwcaps or the like; or code that does nothing but draw conclusions from them."""
VERDICT = 2
"""A constant that other code picks by such a value. It may be only a status, so nothing follows from it in turn."""
FIELD = 4
"""A field of a structure, at an offset at which some function stores a value from the CPU."""
CHOSEN = 8
"""An address that is picked by a test of the CPU."""
DATA = 16
"""Any variable, or the result of any function of this file."""
FOREIGN = 32
"""Another library, the environment or a file."""
LEFT_OVER = 64
"""A call left it in a register, and nothing has read it. The function called may return nothing."""
NEAR_FIELD = 128
"""A FIELD at an offset so small that many structures have one there."""
ARGUMENTS = tuple(256 << number for number in range(18))
"""Those in registers, then those on the stack."""

ANY_ARGUMENT = sum(ARGUMENTS)
ANSWER = CPU | VERDICT
TESTED = ANSWER | FIELD | NEAR_FIELD
FIRST_MARK = ARGUMENTS[-1] << 1
"""Within one function, each address that it takes gets a bit from here on, to show where the address goes."""
MARKS = -FIRST_MARK
