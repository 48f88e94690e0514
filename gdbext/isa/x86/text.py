"""iced-x86's text, made to read as gdb and objdump print it."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from iced_x86 import Code, Formatter, FormatterSyntax, Instruction, MemorySizeOptions

from gdbext.isa.instruction import Syntax

__all__ = ["text_of"]

# Where iced's spelling is not objdump's: a substring that is quick to look for, a pattern and its replacement.
PREFIX_REWRITES = [("rep", "^repe |^rep (?=ret)", "repz "), ("repne", "^repne ", "repnz ")]
REWRITES: dict[Syntax, Sequence[tuple[str, str, str | Callable[[re.Match[str]], str]]]] = {
    "att": [
        *PREFIX_REWRITES,
        ("*", r"\b(l?call|l?jmp)[lq] ", r"\1 "),
        ("push", r"^push[lq] ", "push "),
        ("pop", r"^pop[lq] ", "pop "),
        ("imul", r"^(imul \$\w+)(,%\w+)$", r"\1\2\2"),
    ],
    "intel": [
        *PREFIX_REWRITES,
        ("[0x", r"(?:(\w\w:)|(?<=[ ,]))\[(0x\w+)\]", lambda found: (found[1] or "ds:") + found[2]),
        (" {", " {", "{"),
        ("{sae}", r"(,0x\w+)({sae})$", r"\2\1"),
        ("MMWORD", r"\bMMWORD", "QWORD"),
        ("imul", r"^imul (\w+),(0x\w+)$", r"imul \1,\1,\2"),
        ("xchg", r"\bxchg (\w+),(.* PTR .*)", r"xchg \2,\1"),
    ],
}


@cache
def formatter(syntax: Syntax) -> Formatter:
    made = Formatter(FormatterSyntax.GAS if syntax == "att" else FormatterSyntax.MASM)
    made.hex_prefix, made.hex_suffix = "0x", ""
    made.uppercase_hex = made.small_hex_numbers_in_decimal = made.add_leading_zero_to_hex_numbers = False
    made.branch_leading_zeros = made.show_branch_size = False
    made.rip_relative_addresses = made.always_show_scale = made.show_zero_displacements = True
    if syntax == "intel":
        # Of iced's three dialects of Intel syntax, MASM's is the nearest to objdump's.
        made.uppercase_keywords = True
        made.memory_size_options = MemorySizeOptions.ALWAYS
    return made


def text_of(found: Instruction, syntax: Syntax) -> str:
    # `always_show_scale` leaves a comma in an AT&T address that has no index.
    text = formatter(syntax).format(found).replace(",)", ")")
    if syntax == "intel" and found.code == Code.MOV_R64_IMM64:
        return text.replace("mov", "movabs")
    for substring, pattern, replacement in REWRITES[syntax]:
        if substring in text:
            text = re.sub(pattern, replacement, text)
    return text
