"""iced-x86's text, made to read as gdb and objdump print it."""

from functools import cache
from typing import Any

from iced_x86 import Formatter, FormatterSyntax, MemorySizeOptions

from gdbext.isa.instruction import Syntax

__all__ = ["formatter", "like_objdump"]


@cache
def formatter(syntax: Syntax) -> Formatter:
    made = Formatter(FormatterSyntax.GAS if syntax == "att" else FormatterSyntax.INTEL)
    made.hex_prefix, made.hex_suffix = "0x", ""
    made.uppercase_hex = made.small_hex_numbers_in_decimal = made.add_leading_zero_to_hex_numbers = False
    made.branch_leading_zeros = made.show_branch_size = False
    made.rip_relative_addresses = made.always_show_scale = made.show_zero_displacements = True
    if syntax == "intel":
        made.uppercase_keywords = True
        made.memory_size_options = MemorySizeOptions.ALWAYS
    return made


def like_objdump(text: str, found: Any, syntax: Syntax) -> str:
    return text
