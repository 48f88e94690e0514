"""iced-x86's text, made to read as gdb and objdump print it."""

import re
from functools import cache

from iced_x86 import Formatter, FormatterSyntax, Instruction, MemorySizeOptions

from gdbext.isa.instruction import Syntax

__all__ = ["text_of"]

# Where iced's spelling is not objdump's: a pattern and its replacement.
PREFIX_REWRITES = [("^repe |^rep (?=ret)", "repz "), ("^repne ", "repnz ")]
REWRITES = {
    "att": [*PREFIX_REWRITES, (r",\)", ")"), (r"^((?:\w+ )?(?:call|jmp|push|pop|lret))[lq]\b", r"\1")],
    "intel": [*PREFIX_REWRITES, (r":\[(0x\w+)\]", r":\1"), (" {", "{")],
}


@cache
def formatter(syntax: Syntax) -> Formatter:
    made = Formatter(FormatterSyntax.GAS if syntax == "att" else FormatterSyntax.MASM)
    made.hex_prefix, made.hex_suffix = "0x", ""
    made.uppercase_hex = made.small_hex_numbers_in_decimal = made.add_leading_zero_to_hex_numbers = False
    made.branch_leading_zeros = made.show_branch_size = False
    made.rip_relative_addresses = made.always_show_scale = made.show_zero_displacements = True
    if syntax == "intel":
        made.uppercase_keywords = True
        made.memory_size_options = MemorySizeOptions.ALWAYS
    return made


@cache
def rewrites(syntax: Syntax) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in REWRITES[syntax]]


def text_of(found: Instruction, syntax: Syntax) -> str:
    text = formatter(syntax).format(found)
    for pattern, replacement in rewrites(syntax):
        if pattern.search(text):
            text = pattern.sub(replacement, text)
    return text
