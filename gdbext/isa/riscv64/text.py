"""An instruction from the text of gdb, objdump or lldb."""

import re
from dataclasses import replace

from gdbext.isa.instruction import Instruction
from gdbext.isa.riscv64.decoder import LONGEST, decode_unit, length
from gdbext.isa.riscv64.meaning import describe, split_operands
from gdbext.isa.riscv64.rules import rule_of

__all__ = ["from_text"]

# Numbered registers (x5) are left out: no disassembler prints them by default, and AArch64 has the same.
_INTEGER = r"(zero|ra|[sgtf]p|t[0-6]|s\d|s1[01]|a[0-7])"
_REGISTER = re.compile(rf"{_INTEGER}|f([ts]\d|[ts]1[01]|a[0-7])|v([12]?\d|3[01])|v0\.t|(-?\w+)?\({_INTEGER}\)")
_NUMBER = r"-?(0x[0-9a-f.]+(p[-+]?\d+)?|\d[0-9a-f]*|\d+\.\d+(e[-+]?\d+)?)"
_OTHER_OPERAND = re.compile(rf"{_NUMBER}|e\d+|mf?\d|d\d|[tm][au]|r(ne|tz|dn|up|mm)|dyn|min|inf|nan|i?o?r?w?")
_NAMES_NO_REGISTER = re.compile(
    r"(c\.)?(unimp|ebreak|j|ntl\..*|mop\..*)|c\.nop|jal|ecall|fence.*|wrs\..*"
    r"|[msd]ret|sfence\..*|csr[wsc]i|fs(rm|flags)i|lpad|th\..*"
)
# What binutils prints for an instruction of an extension that it does not know or was not told of.
_RAW = re.compile(r"(?:\.insn [24], ?|\.[24]byte )0x([0-9a-f]{1,8})")
_COMMENT = re.compile(r" (# |; |<).*")
# Disassemblers write Zcb's instructions as the longer ones that they abbreviate.
_ZCB_REGISTER = r"(s[01]|a[0-5])"
_MAY_BE_ZCB = re.compile(
    rf"(lbu|sb) {_ZCB_REGISTER},(0x)?[0-3]\({_ZCB_REGISTER}\)|(lhu?|sh) {_ZCB_REGISTER},(0x)?[02]\({_ZCB_REGISTER}\)"
    rf"|(not|zext\.[bhw]|sext\.[bh]) (?P<one>{_ZCB_REGISTER}),(?P=one)"
    rf"|mul (?P<two>{_ZCB_REGISTER}),(?P=two),{_ZCB_REGISTER}"
)


def from_text(text: str, address: int | None) -> Instruction | None:
    text = " ".join(text.split())
    plain = _COMMENT.sub("", text).lower()
    if raw := _RAW.fullmatch(plain):
        data = int(raw[1], 16).to_bytes(LONGEST, "little")
        return replace(decode_unit(data[: length(data)], address), data=b"")
    mnemonic, _, rest = plain.partition(" ")
    operands = split_operands(rest)
    if rule_of(mnemonic) is None or not _operands_fit(mnemonic, operands):
        return None
    found = describe(address, b"", text, mnemonic, operands)
    if _MAY_BE_ZCB.fullmatch(f"{mnemonic} {','.join(operands)}"):
        return replace(found, exact=False, remark="if it is 2 bytes long it needs zcb, which the text does not show")
    return found


def _operands_fit(mnemonic: str, operands: list[str]) -> bool:
    registers = [operand for operand in operands if _REGISTER.fullmatch(operand)]
    words = [operand for operand in operands if operand not in registers and not _OTHER_OPERAND.fullmatch(operand)]
    if mnemonic.startswith("csr"):
        return len(operands) > 1 and len(words) <= 1 and all(re.fullmatch(r"[\w.]+", word) for word in words)
    if mnemonic in ("j", "jal") and operands and re.fullmatch(r"[0-9a-f]+", operands[-1]):
        return len(words) <= 1
    if mnemonic.startswith("b") and registers and words == operands[-1:]:
        return bool(re.fullmatch(r"[0-9a-f]+", words[0]))
    if mnemonic.startswith("v") and not mnemonic.startswith("vset"):
        registers = [register for register in registers if register.startswith("v")]
    return not words and bool(registers or _NAMES_NO_REGISTER.fullmatch(mnemonic))
