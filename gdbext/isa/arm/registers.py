"""The s, d and q registers that an instruction reads and writes, from its text."""

import re

from gdbext.isa.arm.form import ArmForm

__all__ = ["BITS", "VECTOR_REGISTER", "accesses"]

BITS = {
    f"{bank}{n}": bits for bank, count, bits in (("s", 32, 32), ("d", 32, 64), ("q", 16, 128)) for n in range(count)
}
VECTOR_REGISTER = re.compile(r"\b([sdq])(\d\d?)\b(?:\[\d?\])?(?: ?- ?[sdq](\d\d?))?")
VECTOR_MNEMONIC = re.compile(r"v|f|aes|sha\d")
ONLY_READS = re.compile(r"vst|fstm|vpush|vcmp")
ONLY_WRITES = re.compile(r"vld|fldm|vpop")
EXCHANGES = re.compile(r"vswp|vtrn|vuzp|vzip")
READS_DESTINATION = re.compile(
    r"v(n?ml[as]|fn?m[as]|qr?dml|aba|padal|r?sra|s[lr]i|bsl|bi[ft]|tbx|cmla|ins|cvt[bt]|[su]*dot|[su]*mmla)"
    r"|aes[de]|sha1(?!h)|sha256"
)


def accesses(form: ArmForm) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read, and those written. To write one lane is to read the register too."""
    if not VECTOR_MNEMONIC.match(form.name):  # a branch to 0xd8 may be written `b d8`
        return (), ()
    named = [
        f"{bank}{number}"
        for bank, first, last in VECTOR_REGISTER.findall(form.operands)
        for number in range(int(first), int(last or first) + 1)
    ]
    reads, writes = _roles(form, named) if named else ([], [])
    return tuple(dict.fromkeys(reads)), tuple(dict.fromkeys(writes))


def _roles(form: ArmForm, named: list[str]) -> tuple[list[str], list[str]]:
    one_lane = re.match(r"\{?d\d+\[\d", form.operands)
    if ONLY_READS.match(form.name):
        return named, []
    if ONLY_WRITES.match(form.name):
        return named if one_lane else [], named
    if not VECTOR_REGISTER.match(form.operands):
        return named, []
    if EXCHANGES.match(form.name):
        return named, named
    if form.name == "vmov" and form.operands.count(",") == 3:
        return [], named
    if one_lane or READS_DESTINATION.match(form.name) or (form.name in ("vbic", "vorr") and len(named) == 1):
        return named, named[:1]
    return named[1:], named[:1]
