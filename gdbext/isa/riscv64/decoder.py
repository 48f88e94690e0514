"""Bytes to one instruction: capstone's answer, mended where it has gaps; else what the fixed bits say."""

import re
from dataclasses import replace
from functools import cache

import capstone

from gdbext.isa.capstone_base import undecoded
from gdbext.isa.instruction import Instruction, Kind
from gdbext.isa.riscv64.meaning import describe, split_operands
from gdbext.isa.riscv64.rules import parse_needs
from gdbext.tables import read_table

__all__ = ["LONGEST", "decode_unit", "length"]

PARCEL = 2
LONGEST = 4

_MODES = ("C", "A", "FD", "V", "ZBA", "ZBB", "ZBC", "ZBKB", "ZBKC", "ZBKX", "ZBS", "THEAD")
_ADDRESS_MASK = (1 << 64) - 1
_HEX_ELEMENT_WIDTH = re.compile(r"\be(0x\w+)")

# Masks and values, from the opcode listings of the unprivileged manual.
_ZCB = ((0xE003, 0x8000), (0xFC43, 0x9C41))
_NARROW_ATOMIC = (0x607F, 0x002F)
_HALFWORD_ATOMIC = 0x1000
_WORD_ATOMIC = 0x2000
_FENCE = (0x607F, 0x000F)
_FENCE_I = 0x1000
_LUI_OF_ZERO = (0xF07F, 0x6001)
_LONGER_THAN_32_BITS = (0x1F, 0x1F)


def length(data: bytes) -> int:
    return LONGEST if data and data[0] & 3 == 3 else PARCEL


def decode_unit(data: bytes, address: int | None) -> Instruction:
    word = int.from_bytes(data, "little")
    spelled = _spell(word, len(data), address or 0)
    if spelled is None:
        return _unknown(word, data, address)
    mnemonic, operands = spelled
    found = describe(address, data, f"{mnemonic} {operands}".rstrip(), mnemonic, split_operands(operands))
    if word == 0:
        return replace(found, remark="these bytes are zeros, which RISC-V defines to be illegal")
    return replace(found, target=None) if address is None and found.target is not None else found


def _spell(word: int, size: int, address: int) -> tuple[str, str] | None:
    if _matches(word, _LUI_OF_ZERO):
        return _may_be_operation(word)
    if _matches(word, _NARROW_ATOMIC):
        return _narrow_atomic(word)
    # With aliases, capstone would write a Zcb instruction as the baseline one that it abbreviates.
    spelled = _disassemble(word, size, address, aliases=not any(_matches(word, shape) for shape in _ZCB))
    if spelled is None:
        # A fence's unused fields are reserved for finer fences, and a CPU must ignore them.
        return ("fence.i" if word & _FENCE_I else "fence", "") if _matches(word, _FENCE) else None
    mnemonic, operands = spelled
    if mnemonic.startswith("vset"):
        operands = _HEX_ELEMENT_WIDTH.sub(lambda match: f"e{int(match[1], 16)}", operands)
    return mnemonic, operands


def _may_be_operation(word: int) -> tuple[str, str] | None:
    """`c.lui` of zero is reserved, but for the eight that Zcmop takes."""
    register = word >> 7 & 0x1F
    return (f"c.mop.{register}", "") if register % 2 and register < 16 else None


def _narrow_atomic(word: int) -> tuple[str, str] | None:
    """capstone lacks Zabha, whose instructions differ from those on words only in the width field."""
    spelled = _disassemble(word & ~_HALFWORD_ATOMIC | _WORD_ATOMIC, LONGEST, 0)
    if spelled is None or not spelled[0].startswith("amo"):
        return None
    return spelled[0].replace(".w", ".h" if word & _HALFWORD_ATOMIC else ".b"), spelled[1]


def _unknown(word: int, data: bytes, address: int | None) -> Instruction:
    for shape, needs, remark in _shapes():
        if _matches(word, shape):
            return Instruction(address, data, None, kind=Kind.GUESSED, needs=needs, exact=False, remark=remark)
    longer = "it begins an instruction of more than 32 bits, and no standard extension has one"
    return undecoded(address, data, Kind.INVALID, longer if _matches(word, _LONGER_THAN_32_BITS) else None)


def _matches(word: int, shape: tuple[int, int]) -> bool:
    return word & shape[0] == shape[1]


def _disassemble(word: int, size: int, address: int, *, aliases: bool = True) -> tuple[str, str] | None:
    found = list(_capstone(aliases).disasm_lite(word.to_bytes(size, "little"), address & _ADDRESS_MASK, 1))
    return (found[0][2], found[0][3]) if found else None


@cache
def _capstone(aliases: bool) -> capstone.Cs:
    mode = capstone.CS_MODE_RISCV64 | capstone.CS_MODE_RISCV_ZICFISS
    for name in _MODES:
        mode |= getattr(capstone, f"CS_MODE_RISCV_{name}")
    engine = capstone.Cs(capstone.CS_ARCH_RISCV, mode)
    if not aliases:
        engine.syntax = capstone.CS_OPT_SYNTAX_REAL
    return engine


@cache
def _shapes() -> list[tuple[tuple[int, int], frozenset[str], str]]:
    rows = read_table(__file__, "shapes.tsv")
    return [
        ((int(row["mask"], 16), int(row["value"], 16)), parse_needs(row["needs"])[0], row["remark"]) for row in rows
    ]
