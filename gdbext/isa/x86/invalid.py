"""Why bytes that no decoder accepts are no instruction."""

from gdbext.isa.instruction import Kind
from gdbext.isa.x86.decoder import Decoder
from gdbext.isa.x86.encoding import LOCK, LONGEST, REX, Encoding, parse

__all__ = ["why_invalid"]

# Intel SDM volume 2, table A-2: the opcodes marked i64, less those that became prefixes.
DROPPED_IN_64_BIT_MODE = {
    0x06: "push %es",
    0x07: "pop %es",
    0x0E: "push %cs",
    0x16: "push %ss",
    0x17: "pop %ss",
    0x1E: "push %ds",
    0x1F: "pop %ds",
    0x27: "daa",
    0x2F: "das",
    0x37: "aaa",
    0x3F: "aas",
    0x60: "pusha",
    0x61: "popa",
    0x82: "a second encoding of arithmetic on bytes",
    0x9A: "a far call",
    0xCE: "into",
    0xD4: "aam",
    0xD6: "salc",
    0xEA: "a far jump",
}
MAPS_IN_USE = {"vex": (1, 2, 3, 5, 7), "evex": range(1, 8), "xop": (8, 9, 10)}


def why_invalid(data: bytes, decoder: Decoder) -> tuple[Kind, str | None]:
    found = parse(data, decoder.bitness)
    if found is None:
        return (Kind.TRUNCATED, None) if len(data) < LONGEST else (Kind.INVALID, "it is longer than 15 bytes")
    reason = clashing_prefix(found) or dropped(found, decoder.bitness) or misplaced_lock(data, found, decoder)
    return Kind.INVALID, reason or reserved_field(data, found, decoder)


def clashing_prefix(found: Encoding) -> str | None:
    if (prefix := found.clashing_prefix) is None:
        return None
    name = "LOCK" if prefix == LOCK else "REX" if prefix in REX else f"{prefix:02X}"
    return f"no CPU accepts the {name} prefix before {found.space.upper()}"


def dropped(found: Encoding, bitness: int) -> str | None:
    if bitness == 64 and (found.space, found.map) == ("legacy", 0) and found.opcode in DROPPED_IN_64_BIT_MODE:
        meaning = DROPPED_IN_64_BIT_MODE[found.opcode]
        return f"opcode {found.opcode:02X} ({meaning} in 32-bit code) does not exist in 64-bit mode"
    return None


def misplaced_lock(data: bytes, found: Encoding, decoder: Decoder) -> str | None:
    if LOCK not in found.prefixes:
        return None
    unlocked = found.prefixes.replace(bytes([LOCK]), b"") + data[len(found.prefixes) :]
    plain = decoder.decode(unlocked, None, "att")
    return f"`{plain.text}` does not take a LOCK prefix" if plain else None


def reserved_field(data: bytes, found: Encoding, decoder: Decoder) -> str | None:
    if found.space not in MAPS_IN_USE:
        return None
    name = found.space.upper()
    if found.map not in MAPS_IN_USE[found.space]:
        return f"{name} opcode map {found.map} is reserved"
    if found.z and not found.aaa:
        return "EVEX asks for zeroing without a mask register"
    if found.length == 3 and not (found.b and found.on_register):
        return "EVEX vector length 3 is reserved"
    unused = bytearray(data)
    unused[len(found.prefixes) + min(len(found.header) - 1, 2)] |= 0b0111_1000
    plain = decoder.decode(bytes(unused), None, "att")
    return f"{name}.vvvv is not valid for {plain.mnemonic}" if plain else None
