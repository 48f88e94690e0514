"""Instructions newer than the decoders: APX, AVX10.2 and the like, told by the structure of their encoding."""

from dataclasses import replace

from gdbext.isa.instruction import Flow, Instruction, Kind
from gdbext.isa.x86.decoder import Decoder
from gdbext.isa.x86.encoding import LOCK, P0_B4, P0_R4, P1_X4, REX, Encoding, parse
from gdbext.isa.x86.opcodes import look_up

__all__ = ["guess"]

APX = frozenset({"apx_f"})

# The APX specification, 3.1.2.1: the rows of each legacy map that REX2 may not stand before.
ROWS_WITHOUT_REX2 = ({0x4, 0x7, 0xA, 0xE}, {0x3, 0x8})
JMPABS = 0xA1
NOT_BEFORE_JMPABS = frozenset({0x66, 0x67, LOCK, 0xF2, 0xF3})
STATE_SAVING = ("xsave", "xrstor")


def guess(data: bytes, address: int | None, decoder: Decoder) -> Instruction | None:
    found = parse(data, decoder.bitness)
    if found is None or found.clashing_prefix is not None:
        return None
    if found.space == "rex2":
        return jmpabs(data, address, found) or with_rex2(data, address, found, decoder)
    if found.uses_b4_or_x4:
        return with_new_registers(data, address, found, decoder)
    return from_table(data, address, found, decoder.bitness) or with_new_registers(data, address, found, decoder)


def guessed(address: int | None, data: bytes, mnemonic: str | None, needs: frozenset[str], shape: str) -> Instruction:
    remark = f"no decoder here knows these bytes, but they have the shape of {shape}"
    return Instruction(address, data, None, mnemonic, Kind.GUESSED, needs, exact=False, remark=remark)


def from_table(data: bytes, address: int | None, found: Encoding, bitness: int) -> Instruction | None:
    match = look_up("newer", found, bitness)
    if match is None or match.size > len(data) or LOCK in found.prefixes:
        return None
    shape = match.mnemonic or "an integer instruction"
    shape += " in APX's extended EVEX encoding" if match.flags >= APX else ""
    return guessed(address, data[: match.size], match.mnemonic, match.flags, shape)


def jmpabs(data: bytes, address: int | None, found: Encoding) -> Instruction | None:
    size = found.size(64, has_modrm=False, immediate=8)
    if (found.map, found.opcode, found.w) != (0, JMPABS, 0) or size > len(data):
        return None
    if NOT_BEFORE_JMPABS.intersection(found.prefixes):
        return None
    jump = guessed(address, data[:size], "jmpabs", APX, "APX's jmpabs")
    return replace(jump, flow=Flow.JUMP, target=int.from_bytes(found.tail[:8], "little"))


def with_rex2(data: bytes, address: int | None, found: Encoding, decoder: Decoder) -> Instruction | None:
    """REX2 does the work of REX and of the 0F escape, so the older instruction is there once they are put back."""
    rest = bytes([found.opcode]) + found.tail
    alone = parse(rest, 64) if found.map == 0 else None
    is_prefix_or_escape = found.map == 0 and (alone is None or alone.prefixes or alone.header)
    if found.opcode >> 4 in ROWS_WITHOUT_REX2[found.map] or is_prefix_or_escape:
        return None
    # A null segment prefix keeps the length the same, and with it the meaning of RIP-relative addresses.
    rex = REX.start | found.header[1] & 0xF
    older = decoder.decode(found.prefixes + bytes([rex, 0x0F] if found.map else [0x2E, rex]) + rest, address, "att")
    if older is None or (older.mnemonic or "").startswith(STATE_SAVING):
        return None
    return under_apx(data, older, "APX's REX2 prefix")


def with_new_registers(data: bytes, address: int | None, found: Encoding, decoder: Decoder) -> Instruction | None:
    """An EVEX instruction that is valid once the bits that name r16-r31 are cleared."""
    if found.space != "evex" or decoder.bitness != 64:
        return None
    escape, p0, p1, p2 = found.header
    if found.on_register and not p1 & P1_X4:
        return None
    for cleared in (0, P0_R4):
        header = bytes([escape, p0 & ~P0_B4 | cleared, p1 | P1_X4, p2])
        plain = found.prefixes + header + bytes([found.opcode]) + found.tail
        older = decoder.decode(plain, address, "att") or from_table(plain, address, found._replace(header=header), 64)
        # R4 extends a general register, but there are no more mask registers for it to reach.
        if older and not (cleared and writes_mask(older)):
            return under_apx(data, older, "APX's registers r16-r31")
    return None


def writes_mask(older: Instruction) -> bool:
    return any(name.startswith("k") for name in older.writes)


def under_apx(data: bytes, older: Instruction, how: str) -> Instruction:
    shape = f"{older.mnemonic or 'an integer instruction'} with {how}"
    return replace(
        guessed(older.address, data[: len(older.data)], older.mnemonic, older.needs | APX, shape),
        alternatives=tuple(other | APX for other in older.alternatives),
        reads=older.reads,
        writes=older.writes,
        flow=older.flow,
        slot=older.slot,
    )
