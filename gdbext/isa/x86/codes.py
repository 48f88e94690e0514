"""From iced-x86's instruction codes to what they need: the table for counting extensions without formatting."""

from functools import cache
from types import ModuleType
from typing import Any

import iced_x86
from iced_x86 import Code, CpuidFeature, DecoderOptions, Mnemonic

from gdbext.isa.instruction import Demand
from gdbext.isa.x86.flags import linux_flags
from gdbext.isa.x86.forms import Form, describe

__all__ = ["DECODER_OPTIONS", "blank", "code_demand", "code_flags", "code_form", "constant_names"]

# Without it iced takes MPX for the NOPs whose encodings it has.
DECODER_OPTIONS = DecoderOptions.MPX


@cache
def constant_names(enumeration: ModuleType) -> dict[int, str]:
    """The names of one of iced's enumerations, which are modules of integers."""
    return {value: name for name, value in vars(enumeration).items() if type(value) is int}


def blank(code: int) -> Any:
    instruction: Any = iced_x86.Instruction()
    instruction.code = code
    return instruction


def code_flags(code: int, bitness: int) -> frozenset[str]:
    """The flags that iced lists. `code_form` corrects them, and says which do not fault."""
    return _flags(tuple(blank(code).cpuid_features()), bitness)


@cache
def _flags(features: tuple[int, ...], bitness: int) -> frozenset[str]:
    return linux_flags([constant_names(CpuidFeature)[feature] for feature in features], bitness)


@cache
def code_form(code: int, bitness: int) -> Form:
    """The form for a value of `iced_x86.Instruction.code` other than INVALID."""
    mnemonic = constant_names(Mnemonic)[blank(code).mnemonic].lower()
    return describe("nop" if mnemonic == "reservednop" else mnemonic, code_flags(code, bitness), bitness)


@cache
def code_demand(code: int, bitness: int) -> Demand:
    form, name = code_form(code, bitness), constant_names(Code)[code]
    legacy_sse = "_XMM" in name and not name.startswith(("VEX_", "EVEX_", "XOP_", "MVEX_"))
    return Demand(form.needs, form.alternatives, not form.runs_as, "avx" if legacy_sse else None)
