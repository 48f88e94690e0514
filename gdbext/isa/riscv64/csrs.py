"""Which control and status registers a Linux process may use. Numbers are from the privileged manual's listing."""

import re
from collections.abc import Sequence

from gdbext.isa.instruction import Kind
from gdbext.isa.riscv64.rules import Rule

__all__ = ["csr_access"]

_NUMBERS = {
    "fflags": 0x001,
    "frm": 0x002,
    "fcsr": 0x003,
    "ssp": 0x011,
    "seed": 0x015,
    "jvt": 0x017,
    "vstart": 0x008,
    "vxsat": 0x009,
    "vxrm": 0x00A,
    "vcsr": 0x00F,
    "vl": 0xC20,
    "vtype": 0xC21,
    "vlenb": 0xC22,
    "cycle": 0xC00,
    "time": 0xC01,
    "instret": 0xC02,
    **{f"hpmcounter{n}": 0xC00 + n for n in range(3, 32)},
}
_NAMES = {number: name for name, number in _NUMBERS.items()}
_COUNTER = Rule(kind=Kind.PRIVILEGED, remark="since 6.6, Linux forbids reading this counter by default")
_RULES = {
    **dict.fromkeys(("fflags", "frm", "fcsr", "time"), Rule()),
    **{name: Rule(frozenset({"v"})) for name in _NUMBERS if name.startswith("v")},
    **{name: _COUNTER for name in _NUMBERS if name.startswith(("cycle", "instret", "hpmcounter"))},
    "ssp": Rule(frozenset({"zicfiss"})),
    "jvt": Rule(frozenset({"zcmt"})),
    "seed": Rule(
        frozenset({"zkr"}), kind=Kind.PRIVILEGED, remark="firmware normally keeps the entropy source from processes"
    ),
}
_HIGHER_LEVEL = Rule(kind=Kind.PRIVILEGED, remark="the register belongs to the kernel, a hypervisor or the firmware")
_READ_ONLY = Rule(kind=Kind.PRIVILEGED, remark="it writes a read-only register")
_CUSTOM = Rule(kind=Kind.GUESSED, remark="the register is in a range where each vendor defines its own")
_UNASSIGNED = Rule(kind=Kind.INVALID, remark="RV64 has no standard register of that number")
_UNASSIGNED_NAME = re.compile(r"u[a-z]+|(cycle|time|instret|hpmcounter\d+)h")
_CUSTOM_NUMBERS = (range(0x800, 0x900), range(0xCC0, 0xD00))
_LEVEL_BITS = 0x300
_FIRST_READ_ONLY = 0xC00
_NUMBER = re.compile(r"0x[0-9a-f]{1,3}|0|[1-9][0-9]{0,3}")


def csr_access(mnemonic: str, operands: Sequence[str]) -> tuple[str, Rule] | None:
    """The usual mnemonic and the rule of an instruction that names a CSR; None for any other."""
    if mnemonic in ("rdcycle", "rdtime", "rdinstret"):
        return mnemonic, _RULES[mnemonic.removeprefix("rd")]
    if not mnemonic.startswith("csr") or len(operands) < 2:
        return None
    register = operands[1 if mnemonic.startswith("csrr") else 0]
    number = int(register, 0) if _NUMBER.fullmatch(register) else _NUMBERS.get(register)
    if number is None:
        return mnemonic, _UNASSIGNED if _UNASSIGNED_NAME.fullmatch(register) else _HIGHER_LEVEL
    name = _NAMES.get(number)
    writes = "w" in mnemonic or (mnemonic != "csrr" and operands[-1] not in ("zero", "0", "0x0"))
    if number & _LEVEL_BITS:
        return mnemonic, _HIGHER_LEVEL
    if writes and number >= _FIRST_READ_ONLY:
        if name == "cycle" and mnemonic in ("csrw", "csrrw") and set(operands) == {register, "zero"}:
            return "unimp", Rule(kind=Kind.TRAP)
        return mnemonic, _READ_ONLY
    if name is None:
        return mnemonic, _CUSTOM if any(number in numbers for numbers in _CUSTOM_NUMBERS) else _UNASSIGNED
    return f"rd{name}" if name in ("cycle", "time", "instret") else mnemonic, _RULES[name]
