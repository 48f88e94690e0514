"""Bytes to text through capstone, kept free of the state that capstone carries from one instruction to the next."""

import re
import struct

from capstone import CS_ARCH_ARM, CS_MODE_ARM, CS_MODE_THUMB, CS_MODE_V8, Cs

from gdbext.isa.arm.form import CONDITIONS

__all__ = ["disassemble", "it_conditions", "thumb_length"]

WORD = struct.Struct("<I")
HALFWORDS = struct.Struct("<HH")
FIRST_WIDE = 0xE8
IT = 0xBF
# capstone writes `[r0:0x80]` where assemblers and other disassemblers have `[r0:128]`.
ALIGNMENT = re.compile(r"(?<=:)0x[0-9a-f]+")
# Each mode of capstone refuses some of the other's instructions: `swp` and `mrc` in one, `hlt` in the other.
ARM = (Cs(CS_ARCH_ARM, CS_MODE_ARM | CS_MODE_V8), Cs(CS_ARCH_ARM, CS_MODE_ARM))
THUMB = (Cs(CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_V8), Cs(CS_ARCH_ARM, CS_MODE_THUMB))


def thumb_length(data: bytes, offset: int = 0) -> int:
    return 4 if offset + 1 < len(data) and data[offset + 1] >= FIRST_WIDE else 2


def it_conditions(data: bytes) -> list[str]:
    """The condition of each instruction in the block, if `data` is an `it`."""
    if len(data) != 2 or data[1] != IT or not data[0] & 0xF:
        return []
    first, mask = divmod(data[0], 16)
    lowest_bits = f"{first & 1}{mask:04b}".rstrip("0")[:-1]
    codes = [first & 0xE | int(bit) for bit in lowest_bits]
    return [CONDITIONS[code] for code in codes] if max(codes) < len(CONDITIONS) else []


def disassemble(data: bytes, address: int, thumb: bool) -> str | None:
    """`data` is exactly one instruction."""
    if thumb and len(data) == 2 and data[1] == IT and data[0] & 0xF:
        return _it_text(it_conditions(data))
    if thumb and len(data) == 4 and (twin := _arm_twin(data)):
        data, thumb = twin, False
    for decoder in THUMB if thumb else ARM:
        for _, size, mnemonic, operands in decoder.disasm_lite(data, address & 0xFFFFFFFF, 1):
            if size == len(data):
                return f"{mnemonic} {ALIGNMENT.sub(lambda bits: str(int(bits[0], 16)), operands)}".strip()
    return None


def _it_text(block: list[str]) -> str | None:
    if not block:
        return None
    return f"it{''.join('t' if condition == block[0] else 'e' for condition in block[1:])} {block[0]}"


def _arm_twin(data: bytes) -> bytes | None:
    """The Arm encoding of a Thumb NEON, VFP or coprocessor instruction.

    In Thumb state capstone reads this space as the M profile's vector extension first.
    """
    high, low = HALFWORDS.unpack(data)
    top, rest = high >> 8, (high & 0xFF) << 16 | low
    if top in (0xEF, 0xFF):
        return WORD.pack((0xF2 if top == 0xEF else 0xF3) << 24 | rest)
    if top == 0xF9 and not high & 0x10:
        return WORD.pack(0xF4 << 24 | rest)
    return WORD.pack(top << 24 | rest) if top & 0xEC == 0xEC else None
