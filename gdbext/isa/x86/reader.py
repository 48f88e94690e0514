"""An instruction's extensions from a disassembler's text alone."""

import re
from collections.abc import Sequence

from gdbext.isa.instruction import Instruction
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.flags import without_baseline
from gdbext.isa.x86.forms import Form, describe, with_lock_elision
from gdbext.isa.x86.newer import APX
from gdbext.isa.x86.registers import REGISTERS
from gdbext.isa.x86.signatures import Signature, signatures
from gdbext.isa.x86.spellings import Reading, readings
from gdbext.isa.x86.statement import Statement, parse_statement

__all__ = ["from_text"]

VECTORS = frozenset("qxyzkt")
AVX = frozenset({"avx"})
APX_MARKS = frozenset({"nf", "rex2"})
VEX_MARKS = frozenset({"vex", "vex2", "vex3"})
EVEX_MARK = re.compile(r"k\d|z|1to\d+|bcst|.*sae")
HIGH_VECTOR = re.compile(r"[xyz]mm(1[6-9]|[23]\d)")
HIGH_GENERAL = re.compile(r"r(1[6-9]|[23]\d)[dwbl]?")
LONG_MODE_REGISTER = re.compile(r"r.*|[xyz]mm([89]|\d\d)|tmm\d|(si|di|bp|sp)l")
ALSO_ARM = frozenset({"sp", *(f"r{number}" for number in range(8, 16))})
STRINGS = frozenset({"movs", "cmps", "stos", "lods", "scas", "ins", "outs"})
STRING_SIZES: dict[str | int | None, str] = {"ax": "w", "eax": "d", "rax": "q", 2: "w", 4: "d", 8: "q"}
ARM_TOO = frozenset({"add", "adc", "and", "neg", "not", "or", "ror", "rol", "sub", "xor"})
# Their VEX encodings came after the EVEX ones, so assemblers choose them only when told `{vex}`.
LATE_VEX = frozenset({"avx_vnni", "avx_ifma", "avx_ne_convert"})
# APX's encoding of crc32 does not depend on SSE4.2.
NOT_UNDER_APX = frozenset({"sse4_2"})
IN_DOUBT = "the text fits both an AVX-512 and a VEX encoding, and only the instruction's bytes tell which it is"


def from_text(text: str, address: int | None, bitness: int) -> Instruction | None:
    statement = parse_statement(text)
    if statement is None or _has_foreign_registers(statement, bitness):
        return None
    known = [reading for reading in readings(statement.name) if reading.mnemonic in signatures()]
    for select in (_fitting, _whatever_the_operands):
        for reading in known:
            if found := _encodable(select(reading, statement), statement, bitness):
                mnemonic = _sized(reading.mnemonic, statement)
                return _instruction(" ".join(text.split()), address, bitness, statement, mnemonic, found)
    return None


def _has_foreign_registers(statement: Statement, bitness: int) -> bool:
    # Go has no APX, and calls the registers of AArch64 R0 to R30.
    if statement.is_go and _shows_apx(statement):
        return True
    return bitness == 32 and any(map(LONG_MODE_REGISTER.fullmatch, statement.registers))


def _fitting(reading: Reading, statement: Statement) -> list[Signature]:
    kinds = [operand.kind for operand in statement.operands] + ["i"] * reading.implies_constant
    found = [signature for signature in signatures()[reading.mnemonic] if _takes(signature.operands, kinds)]
    # Where memory is the widest operand, its size tells the vector's length.
    sizes = {str(reading.size), *(str(operand.size) for operand in statement.operands), *statement.marks}
    if any(sizes.intersection(signature.sizes) for signature in found):
        found = [signature for signature in found if not signature.sizes or sizes.intersection(signature.sizes)]
    # A gather's index may be wider than its data, and so decide the length.
    if any(operand.kind == "m" and REGISTERS.keys() & operand.registers for operand in statement.operands):
        is_full = any(name.startswith("zmm") for name in statement.registers)
        found = [each for each in found if (each.space == "evex" and "avx512vl" not in each.flags) == is_full]
    return found


def _takes(classes: Sequence[str], kinds: Sequence[str]) -> bool:
    pairs = zip(classes, kinds, strict=False)
    return len(classes) == len(kinds) and all(kind in its or (kind == "c" and "r" in its) for its, kind in pairs)


def _whatever_the_operands(reading: Reading, statement: Statement) -> list[Signature]:
    """Disassemblers differ in which implicit operands they show, so these may be any where they decide nothing."""
    found = [signature for signature in signatures()[reading.mnemonic] if signature.space != "apx"]
    allowed = {kind for signature in found for kind in "".join(signature.operands)}
    kinds = {operand.kind for operand in statement.operands}
    if kinds & VECTORS - allowed or len({without_baseline(signature.flags, 64) for signature in found}) != 1:
        return []
    if without_baseline(found[0].flags, 64):
        return found
    if allowed & VECTORS or len(statement.operands) > max(len(signature.operands) for signature in found):
        return []
    # Many mnemonics of the baseline are English words too, or Arm's.
    is_implicit = (
        "f" in allowed or reading.mnemonic.startswith(("ud", "xlat", "aa")) or reading.mnemonic[:-1] in STRINGS
    )
    return found if is_implicit or not ALSO_ARM.issuperset(statement.registers) or "m" in kinds else []


def _encodable(found: list[Signature], statement: Statement, bitness: int) -> list[Signature]:
    """Those that can hold all that the text shows, with an assembler's choice first."""
    evex = [signature for signature in found if signature.space == "evex"]
    if any(map(EVEX_MARK.fullmatch, statement.marks)) or any(map(HIGH_VECTOR.fullmatch, statement.registers)):
        found = evex
    elif statement.marks & VEX_MARKS:
        found = [signature for signature in found if signature.space == "vex"]
    elif evex and ("evex" in statement.marks or _shows_apx(statement)):
        found = evex
    could_be_arm = statement.name in ARM_TOO and ALSO_ARM.issuperset(statement.registers) and not statement.marks
    if bitness == 32 or statement.is_go or could_be_arm:
        found = [signature for signature in found if signature.space != "apx"]
    return sorted(found, key=_preference)


def _sized(mnemonic: str, statement: Statement) -> str:
    """objdump leaves the size of a string instruction to its operands, where the vendor has it in the name."""
    if statement.name not in STRINGS:
        return mnemonic
    letters = (STRING_SIZES.get(key) for operand in statement.operands for key in (operand.size, *operand.registers))
    return statement.name + next(filter(None, letters), "b")


def _preference(signature: Signature) -> tuple[bool, bool, bool, int]:
    is_newest = any(flag.startswith("avx10") for flag in signature.flags)
    age = len(without_baseline(signature.flags, 64))
    return bool(signature.flags & LATE_VEX), signature.space == "evex", is_newest, age


def _shows_apx(statement: Statement) -> bool:
    return bool(statement.marks & APX_MARKS) or any(map(HIGH_GENERAL.fullmatch, statement.registers))


def _form(signature: Signature, statement: Statement, mnemonic: str, bitness: int) -> Form:
    form = describe(mnemonic, without_baseline(signature.flags, bitness), bitness)
    if _shows_apx(statement) or ("evex" in statement.marks and signature.space != "evex"):
        others = tuple(other | APX for other in form.alternatives)
        return form._replace(needs=form.needs - NOT_UNDER_APX | APX, alternatives=others, runs_as=None)
    return with_lock_elision(form, max(statement.prefixes, default=""))


def _instruction(
    text: str, address: int | None, bitness: int, statement: Statement, mnemonic: str, found: list[Signature]
) -> Instruction:
    form, *others = (_form(signature, statement, mnemonic, bitness) for signature in found)
    # Without this, a CPU whose AVX is switched off and whose AVX-512 is not known would seem to have a chance.
    prerequisite = AVX if found[0].space == "vex" else frozenset()
    rivals = (other.needs | prerequisite for other in others if other.needs != form.needs)
    alternatives = dict.fromkeys([*form.alternatives, *rivals])
    in_doubt = found[0].space == "evex" and any(signature.space == "vex" for signature in found)
    reads, writes = _registers(found[0], statement)
    return Instruction(
        address, b"", text, mnemonic, form.kind, form.needs, tuple(alternatives), not in_doubt, form.runs_as,
        IN_DOUBT if in_doubt else form.remark, reads, writes, flow_of(mnemonic, b""),
    )  # fmt: skip


def _registers(signature: Signature, statement: Statement) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those read and those written, of the ones that the text names."""
    first = [name for operand in statement.operands[:1] if operand.kind != "m" for name in operand.registers]
    masks = sorted(statement.marks.intersection(REGISTERS))
    merges = masks and "z" not in statement.marks and not any(name[0] == "k" for name in first)
    reads = first * bool("r" in signature.access or merges) + masks + statement.registers[len(first) :]
    writes = first * ("w" in signature.access)
    return tuple(dict.fromkeys(n for n in reads if n in REGISTERS)), tuple(n for n in writes if n in REGISTERS)
