"""Addresses that code forms in registers: `auipc` or `lui`, then an addition, a load or a jump."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gdbext.isa.instruction import Flow, Instruction
from gdbext.isa.riscv64.meaning import split_operands

__all__ = ["with_addresses"]

_ADDRESS_MASK = (1 << 64) - 1
_MEMORY = re.compile(r"(-?\w+)\((\w+)\)")
_STORE = re.compile(r"f?s[bhwd]")
_UPPER_SHIFT = 12
_UPPER_SIGN = 1 << 19


def with_addresses(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """The same instructions, with the `reference`, `slot` or `target` that those before them settle."""
    values: dict[str, int] = {}
    loaded_from: dict[str, int] = {}
    for found in instructions:
        operands = split_operands((found.text or "").partition(" ")[2])
        if found.mnemonic in ("jr", "jalr"):
            base, offset = _base_and_offset(operands[-1])
            if base in values:
                found = replace(found, target=values[base] + offset & _ADDRESS_MASK)
            elif base in loaded_from and not offset:
                found = replace(found, slot=loaded_from[base])
        elif operands and found.flow is Flow.NEXT and not _STORE.fullmatch(found.mnemonic or ""):
            value, slot = _result(found, operands, values), _slot(found, operands, values)
            _assign(values, operands[0], value)
            _assign(loaded_from, operands[0], slot)
            if value is not None and found.mnemonic in ("addi", "mv"):
                found = replace(found, reference=value)
        if found.flow not in (Flow.NEXT, Flow.BRANCH) or not found.decoded:
            values.clear()
            loaded_from.clear()
        yield found


def _result(found: Instruction, operands: list[str], values: dict[str, int]) -> int | None:
    if found.mnemonic in ("auipc", "lui"):
        upper = (int(operands[1], 0) ^ _UPPER_SIGN) - _UPPER_SIGN << _UPPER_SHIFT
        return upper + ((found.address or 0) if found.mnemonic == "auipc" else 0) & _ADDRESS_MASK
    if found.mnemonic in ("addi", "mv") and operands[1] in values:
        return values[operands[1]] + (int(operands[2], 0) if found.mnemonic == "addi" else 0) & _ADDRESS_MASK
    return None


def _slot(found: Instruction, operands: list[str], values: dict[str, int]) -> int | None:
    if found.mnemonic != "ld":
        return None
    base, offset = _base_and_offset(operands[1])
    return values[base] + offset & _ADDRESS_MASK if base in values else None


def _base_and_offset(operand: str) -> tuple[str, int]:
    match = _MEMORY.fullmatch(operand)
    return (match[2], int(match[1], 0)) if match else (operand, 0)


def _assign(known: dict[str, int], register: str, value: int | None) -> None:
    if value is None or register == "zero":
        known.pop(register, None)
    else:
        known[register] = value
