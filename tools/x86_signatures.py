#!/usr/bin/env python3
"""Write gdbext/isa/x86/signatures.tsv: the operands and flags of each mnemonic, from iced-x86 and newer.tsv."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import iced_x86

from gdbext.isa import x86
from gdbext.isa.x86.codes import DECODER_OPTIONS, blank, code_flags, code_form, constant_names
from gdbext.isa.x86.opcodes import OpcodeRow, table

TABLE = Path(x86.__file__).with_name("signatures.tsv")
Entry = tuple[str, tuple[str, str, str, str, str]]

# The start of iced's name for a kind of operand, and its class. The first match wins.
CLASSES = {
    "MEM|SIBMEM|SEG_R|ES_R": "m", "XMM": "x", "YMM": "y", "ZMM": "z", "TMM": "t", "MM": "q", "K": "k", "BND": "b",
    "ST": "f", "CR|DR|TR": "d", "SEG|[C-GS]S$": "s", "CL$": "c", "R|AL|AX|EAX|DX": "r", "IMM|BR|XBEGIN|FARBR|I4": "i",
}  # fmt: skip
ACCESS = {"READ": "r", "COND_READ": "r", "WRITE": "w", "COND_WRITE": "w", "READ_WRITE": "rw", "READ_COND_WRITE": "rw"}
CONDITIONS = ("o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")
# The forms that APX adds, with the flags besides its own (Intel's APX architecture specification, chapters 6 to 9).
APX_FORMS = (
    ("add or adc sbb and sub xor", ("r,rm,ri", "r,r,m"), ""),
    ("rol ror rcl rcr shl sal shr sar", ("r,rm,ci",), ""),
    ("inc dec neg not", ("r,rm",), ""),
    ("shld shrd", ("r,rm,r,ci",), ""),
    ("imul cmov{}", ("r,r,rm",), ""),
    ("adcx adox", ("r,r,rm",), "adx"),
    ("cfcmov{}", ("rm,rm", "r,r,rm"), ""),
    ("ccmp{} ctest{} ccmpt ccmpf ctestt ctestf", ("rm,rmi",), ""),
    ("setzu{}", ("rm",), ""),
    ("imulzu", ("r,rm,i",), ""),
    ("push2 pop2 push2p pop2p", ("r,r",), ""),
    ("pushp popp", ("r",), ""),
    ("jmpabs", ("i",), ""),
)
# newer.tsv does not say where these have which operand.
IRREGULAR = {"movrs": "r,m", "urdmsr": "r,ri", "uwrmsr": "ri,r", "rdmsr": "r,i", "wrmsrns": "i,r"}


def operand_class(kind: str) -> str:
    letter = next(letter for start, letter in CLASSES.items() if re.match(start, kind))
    return letter + "m" * ("_OR_MEM" in kind)


def memory_sizes(info: Any) -> str:
    """Only where the registers may leave the vector's length open."""
    if info.encoding != iced_x86.EncodingKind.EVEX or not re.match("vcvt|vfpclass", code_form(info.code, 64).mnemonic):
        return ""
    whole = iced_x86.MemorySizeExt.size(info.memory_size)
    element = iced_x86.MemorySizeExt.size(info.broadcast_memory_size)
    return f"{whole},1to{whole // element}" if element else str(whole)


def established() -> Iterator[Entry]:
    factory = iced_x86.InstructionInfoFactory()
    for code in constant_names(iced_x86.Code):
        info: Any = iced_x86.OpCodeInfo(code)  # type: ignore[arg-type]
        is_current = info.is_instruction and info.decoder_option in (0, DECODER_OPTIONS)
        # `pop %cs` has been an escape byte since the 80286.
        if is_current and (info.mode32 or info.mode64) and info.code != iced_x86.Code.POPW_CS:
            kinds = [constant_names(iced_x86.OpCodeOperandKind)[kind] for kind in info.op_kinds()]
            # No disassembler shows where maskmovq and its like store.
            classes = ",".join(operand_class(kind) for kind in kinds if kind != "SEG_RDI")
            space = constant_names(iced_x86.EncodingKind)[info.encoding].lower()
            access = ""
            if "SEG_RDI" in kinds:
                access = "r"
            elif re.match("[qxyzkt]", classes):
                access = ACCESS.get(constant_names(iced_x86.OpAccess)[factory.info(distinct(code)).op0_access], "")
            flags = "+".join(sorted(code_flags(code, 32)))
            yield code_form(code, 64).mnemonic, (space, classes, flags, access, memory_sizes(info))


def distinct(code: int) -> Any:
    """An instruction whose registers differ, since `pxor` of a register with itself reads nothing."""
    instruction = blank(code)
    for index in range(min(instruction.op_count, 3)):
        instruction.set_op_register(index, iced_x86.Register.XMM0 + index)
    return instruction


def newer_classes(row: OpcodeRow, mnemonic: str) -> str:
    if mnemonic in IRREGULAR:
        return IRREGULAR[mnemonic]
    if mnemonic.startswith("t"):
        return "t,m" if row.operand == "m" else "t,t,t" if row.space == "vex" else "z,t,ri"
    vector = "x" if row.lengths == "0" else "xyz"
    if mnemonic in ("vmovd", "vmovw"):
        return "xm,xm"
    first = "r" if "g" in row.traits else "k" if re.match("vcmp|vfpclass", mnemonic) else vector
    first += "m" * (mnemonic == "vpmovssdb" or mnemonic.endswith("bf4s"))
    last = vector * ("r" in row.operand) + "m" * ("m" in row.operand)
    return ",".join([first, *[vector] * ("v" in row.traits), last, *["i"] * (row.immediate != "0")])


def newer() -> Iterator[Entry]:
    for row, mnemonic in chain.from_iterable(table("newer").values()):
        if mnemonic and "apx_f" not in row.flags:
            access = "r" if "com" in mnemonic else "rw" if re.match("v?p?dp|tdp|tmm|vfn?m", mnemonic) else "w"
            yield mnemonic, (row.space, newer_classes(row, mnemonic), row.flags, access, "")
    yield "prefetchrst2", ("legacy", "m", "movrs", "", "")
    for names, forms, flag in APX_FORMS:
        for name in {name.format(condition) for name in names.split() for condition in CONDITIONS}:
            for classes in forms:
                yield name, ("apx", classes, "+".join(filter(None, [flag, "apx_f"])), "", "")


def render() -> str:
    groups = defaultdict(set)
    for mnemonic, fields in chain(established(), newer()):
        groups[fields].add(mnemonic)
    lines = ("\t".join([*fields, " ".join(sorted(names))]) for fields, names in sorted(groups.items()))
    head = ["# Written by tools/x86_signatures.py. signatures.py explains the columns."]
    return "\n".join([*head, "space\toperands\tflags\taccess\tsizes\tmnemonics", *lines, ""])


if __name__ == "__main__":
    TABLE.write_text(render())
