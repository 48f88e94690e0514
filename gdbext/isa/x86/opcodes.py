"""Opcode tables: established.tsv, which is what iced-x86 knows, and newer.tsv, which is what it does not."""

from collections import defaultdict
from functools import cache
from itertools import cycle
from typing import NamedTuple

from gdbext.isa.x86.encoding import P0_R4, Encoding
from gdbext.tables import read_lines

__all__ = ["Match", "OpcodeRow", "look_up"]

ZMM = 2
NO_FLAGS = 4  # APX's NF bit, which lies where EVEX has the top bit of its mask register.


class OpcodeRow(NamedTuple):
    """One line of a table. `-` stands for any value, or for none."""

    space: str
    map: str
    opcode: str
    prefix: str
    """Either may be a list, with commas."""
    w: str
    lengths: str
    """The values that L or L'L may have."""
    operand: str
    """What ModRM.rm may name: `r` a register, `m` memory. `-`: there is no ModRM byte."""
    reg: str
    """The values that ModRM.reg may have."""
    rm: str
    immediate: str
    """Its size in bytes; `z` is 2 or 4, by the operand size."""
    traits: str
    """What the encoding may use: `v` vvvv, `x` V' alone, `k` a mask, `z` zeroing, `b` broadcast, `e` rounding or SAE,
    `f` NF, `u` ND without vvvv, `d` ND with vvvv. `D`: it must use ND. `l`: it exists in 64-bit mode only.
    `g`: ModRM.reg names a general or mask register, so EVEX.R4 is not for it. `w`: 32-bit mode ignores W."""
    mnemonic: str
    """One for all opcodes, or one for each."""
    flags: str
    """Joined by `+`. avx512vl does not apply at 512 bits."""


class Match(NamedTuple):
    mnemonic: str | None
    flags: frozenset[str]
    size: int
    """May lie beyond the end of the bytes."""


@cache
def table(name: str) -> dict[tuple[str, int, int], list[tuple[OpcodeRow, str | None]]]:
    rows = defaultdict(list)
    for line in read_lines(__file__, f"{name}.tsv"):
        row = OpcodeRow(*line.split("\t"))
        for opcode, mnemonic in zip(row.opcode.split(","), cycle(row.mnemonic.split(","))):
            rows[row.space, int(row.map), int(opcode, 16)].append((row, None if mnemonic == "-" else mnemonic))
    return dict(rows)


def look_up(name: str, found: Encoding, bitness: int) -> Match | None:
    """The first row of the table `name` that allows every field of `found`."""
    rounds = found.b and found.on_register and found.map != 4
    length = ZMM if rounds else found.length
    for row, mnemonic in table(name).get((found.space, found.map, found.opcode), ()):
        if selects(row, found, length, bitness) and allows_modrm(row, found) and allows_payload(row.traits, found):
            flags = frozenset(row.flags.split("+")) - {"-", "avx512vl" if length == ZMM else "-"}
            immediate = (2 if found.prefix == "66" and not found.w else 4) if row.immediate == "z" else row.immediate
            return Match(mnemonic, flags, found.size(bitness, row.operand != "-", int(immediate)))
    return None


def among(value: int | str, values: str) -> bool:
    return values == "-" or str(value) in values


def selects(row: OpcodeRow, found: Encoding, length: int, bitness: int) -> bool:
    in_mode = bitness == 64 or "l" not in row.traits
    w_fits = among(found.w, row.w) or (bitness == 32 and "w" in row.traits)
    return in_mode and w_fits and among(found.prefix, row.prefix) and among(length, row.lengths)


def allows_modrm(row: OpcodeRow, found: Encoding) -> bool:
    if row.operand == "-" or not found.tail:
        return True
    kind = "r" if found.on_register else "m"
    return kind in row.operand and among(found.tail[0] >> 3 & 7, row.reg) and among(found.tail[0] & 7, row.rm)


def allows_payload(traits: str, found: Encoding) -> bool:
    """Whether VEX or EVEX sets only fields that the instruction has a use for."""
    with_b = "udD" + ("e" if found.on_register else "b")
    uses_vvvv = "v" in traits or (found.b and "d" in traits) or (found.vvvv == 16 and "x" in traits)
    return bool(
        (not found.vvvv or uses_vvvv)
        and (not found.aaa or "k" in traits or (found.aaa == NO_FLAGS and "f" in traits))
        and ("g" not in traits or found.header[1] & P0_R4)
        and (not found.z or (found.aaa and "z" in traits))
        and (any(trait in traits for trait in with_b) if found.b else "D" not in traits)
    )
