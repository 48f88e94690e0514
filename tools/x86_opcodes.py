#!/usr/bin/env python3
"""Write gdbext/isa/x86/established.tsv: what iced-x86 knows of each opcode, for hosts that cannot have it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import iced_x86

from gdbext.isa import x86
from gdbext.isa.instruction import Kind
from gdbext.isa.x86.codes import DECODER_OPTIONS, code_flags, code_form, constant_names
from gdbext.isa.x86.opcodes import OpcodeRow

TABLE = Path(x86.__file__).with_name("established.tsv")
ICED_PREFIXES = {"NONE": "-", "PNP": "np", "P66": "66", "PF3": "f3", "PF2": "f2"}
ICED_MAPS = {"NORMAL": 0, "T0F": 1, "T0F38": 2, "T0F3A": 3, "MAP5": 5, "MAP6": 6, "MAP8": 8, "MAP9": 9, "MAP10": 10}


def merged(rows: Iterable[OpcodeRow]) -> list[OpcodeRow]:
    """Rows that differ in one field become one."""
    for field in ("lengths", "reg", "rm", "w", "operand"):
        groups: dict[OpcodeRow, set[str]] = defaultdict(set)
        for row in rows:
            groups[row._replace(**{field: ""})].update(getattr(row, field))
        everything = {"w": "01", "reg": "01234567", "rm": "01234567"}.get(field)
        joined = {row: "".join(sorted(values)) for row, values in groups.items()}
        rows = [row._replace(**{field: "-" if "-" in v or v == everything else v}) for row, v in joined.items()]
    return sorted(rows)


def listed(rows: list[OpcodeRow]) -> list[OpcodeRow]:
    """Rows that differ in opcode and mnemonic alone become one. General ones come last: the first match wins."""
    groups: dict[tuple[bool, bool, bool, OpcodeRow], list[OpcodeRow]] = defaultdict(list)
    for row in rows:
        groups[row.mnemonic == "nop", row.prefix == "-", row.w == "-", row._replace(opcode="", mnemonic="")].append(row)
    return [
        shared._replace(opcode=",".join(row.opcode for row in group), mnemonic=",".join(row.mnemonic for row in group))
        for (*_, shared), group in sorted(groups.items())
    ]


def established_rows() -> Iterator[OpcodeRow]:
    for code in constant_names(iced_x86.Code):
        info: Any = iced_x86.OpCodeInfo(code)  # type: ignore[arg-type]
        is_current = (
            info.is_instruction and info.decoder_option in (0, DECODER_OPTIONS) and code != iced_x86.Code.POPW_CS
        )
        has_opcode_first = info.encoding != iced_x86.EncodingKind.D3NOW
        if is_current and has_opcode_first and (info.intel_decoder32 or info.intel_decoder64):
            form = code_form(code, 64)
            if code_flags(code, 32) or form.needs or form.kind is not Kind.ORDINARY:
                yield established_row(info, form.mnemonic, code_flags(code, 32))


def established_row(info: Any, mnemonic: str, flags: frozenset[str]) -> OpcodeRow:
    space = constant_names(iced_x86.EncodingKind)[info.encoding].lower()
    kinds = [constant_names(iced_x86.OpCodeOperandKind)[kind] for kind in info.op_kinds()]
    opcode, operand, reg, rm = modrm_fields(info, kinds)
    w = "-" if info.is_wig else str(info.w)
    lengths = "012" if info.is_lig else str(info.l)
    if space == "legacy":
        w, lengths = {0: "-", 64: "1"}.get(info.operand_size, "0"), "-"
    if lengths == "2":
        flags |= {"avx512vl"}
    immediate = sum(4 if kind == "IMM32" else 1 for kind in kinds if re.match("IMM8$|IMM32|.*IS[45]", kind))
    traits = {
        "v": any("VVVV" in kind for kind in kinds),
        "x": any("VSIB" in kind for kind in kinds),
        "g": space == "evex" and any(kind in ("R32_REG", "R64_REG", "K_REG", "KP1_REG") for kind in kinds),
        "k": info.can_use_op_mask_register,
        "z": info.can_use_zeroing_masking,
        "b": info.can_broadcast,
        "e": space == "evex" and "r" in operand,
        "l": not info.mode32,
        "w": info.is_wig32 and info.mode32,
    }
    return OpcodeRow(
        space,
        str(ICED_MAPS[constant_names(iced_x86.OpCodeTableKind)[info.table]]),
        f"{opcode:02x}",
        ICED_PREFIXES[constant_names(iced_x86.MandatoryPrefix)[info.mandatory_prefix]],
        w,
        lengths,
        operand,
        reg,
        rm,
        "z" if mnemonic == "xbegin" else str(immediate),
        "".join(letter for letter, has in traits.items() if has) or "-",
        mnemonic,
        "+".join(sorted(flags)) or "-",
    )


def modrm_fields(info: Any, kinds: list[str]) -> tuple[int, str, str, str]:
    """The opcode, and the row's operand, reg and rm."""
    if info.op_code_len == 2:
        opcode, modrm = divmod(info.op_code, 256)
        return opcode, "r", str(modrm >> 3 & 7), "-" if "STI_OPCODE" in kinds else str(modrm & 7)
    operand = "r" if info.is_group or any(kind.endswith(("_REG", "_RM")) for kind in kinds) else "-"
    if any("_OR_MEM" in kind for kind in kinds):
        operand = "mr"
    elif any(kind.startswith(("MEM", "SIBMEM")) for kind in kinds):
        operand = "m"
    reg = str(info.group_index) if info.is_group else "-"
    return info.op_code, operand, reg, str(info.rm_group_index) if info.is_rm_group else "-"


def render() -> str:
    lines = map("\t".join, listed(merged(established_rows())))
    return "\n".join(["# Written by tools/x86_opcodes.py. opcodes.py explains the columns.", *lines, ""])


if __name__ == "__main__":
    TABLE.write_text(render())
