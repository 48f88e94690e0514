"""The vector, predicate and matrix registers that an instruction reads and writes."""

import re

from gdbext.isa.aarch64.syntax import REGISTER, list_members

__all__ = ["accesses", "register_bits"]

OPERAND = re.compile(rf"\{{[^}}]*\}}|{REGISTER}")
NO_DESTINATION = re.compile(r"st.*|fc?cmpe?|ptest|wrffr|prf.")
TWO_DESTINATIONS = re.compile(r"ldt?n?p")
# These add to their destination, or keep a part of it.
KEEPS_DESTINATION = re.compile(
    r".*(?:ml[as].*|dot[bt]?|mop4?[as]|sra|abal?[2bt]?|adalp)|f?n?m(?:ad|sb)|bsl|bi[tf]|s[lr]i|tbxq?|insr|aes[ed]"
    r"|sha(?:1[cpm]|1su.|256.*|512.*)|sm3(?:tt|part).*|sm4e|suqadd|usqadd|.*(?:xtu?n|shru?n|hn|cvtx?n)[2t]"
    r"|.*clamp|(?:adc|sbc)l[bt]|eor(?:bt|tb)|(?:[su]q)?(?:inc|dec)[hwdp]"
)
IMMEDIATE_LOGIC = re.compile(r"(?:orr|bic) v\S+ #")
PARTIAL = re.compile(r"(?:\{[^}]*\}|[vz][\w.]+)\[|\{?za\w+\.\w\[|.*/m\b")


def accesses(mnemonic: str, operands: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Reads, then writes."""
    groups = [_registers(operand) for operand in OPERAND.findall(operands)]
    count = 0 if NO_DESTINATION.fullmatch(mnemonic) else 2 if TWO_DESTINATIONS.fullmatch(mnemonic) else 1
    writes = [name for group in groups[:count] for name in group]
    reads = [name for group in groups[count:] for name in group]
    if writes and _keeps_destination(mnemonic, operands):
        reads = writes + reads
    if mnemonic.startswith(("rdffr", "ldff1", "ldnf1")):
        reads.append("ffr")
    if mnemonic.startswith(("setffr", "wrffr", "ldff1", "ldnf1")):
        writes.append("ffr")
    if mnemonic == "movaz":
        writes.append("za")
    return tuple(dict.fromkeys(reads)), tuple(dict.fromkeys(writes))


def register_bits(register: str) -> int | None:
    return 128 if re.fullmatch(r"v\d+", register) else None


def _keeps_destination(mnemonic: str, operands: str) -> bool:
    return bool(
        KEEPS_DESTINATION.fullmatch(mnemonic)
        or PARTIAL.match(operands)
        or IMMEDIATE_LOGIC.match(f"{mnemonic} {operands}")
    )


def _registers(operand: str) -> list[str]:
    if "za" in operand:
        return ["za"]
    if "zt0" in operand:
        return ["zt0"]
    if operand[0] == "{":
        return [f"{file}{number}" for file, number, _ in list_members(operand)]
    if operand[0] in "wx" or operand == "sp":
        return []
    return [(operand[0] if operand[0] in "zp" else "v") + operand.lstrip("vzpnbhsdq")]
