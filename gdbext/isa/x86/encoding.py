"""The fields of an instruction up to its opcode (Intel SDM volume 2, chapter 2; the APX specification, 3.1.2)."""

from typing import NamedTuple

__all__ = ["LOCK", "LONGEST", "P0_B4", "P0_R4", "P1_X4", "REX", "Encoding", "parse"]

LONGEST = 15
LOCK = 0xF0
REX = range(0x40, 0x50)
REX2 = 0xD5
LEGACY_PREFIXES = frozenset({0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x66, 0x67, LOCK, 0xF2, 0xF3})
IMPLIED_PREFIX = ("np", "66", "f3", "f2")
ESCAPES = ((b"\x0f\x38", 2), (b"\x0f\x3a", 3), (b"\x0f", 1), (b"", 0))
FIRST_XOP_MAP = 8
# The bits of EVEX with which APX reaches r16-r31. All but B4 are stored inverted.
P0_B4, P0_R4, P1_X4 = 0x08, 0x10, 0x04


class Encoding(NamedTuple):
    prefixes: bytes
    """The legacy and REX prefixes."""
    space: str
    """`legacy`, `rex2`, `vex`, `xop` or `evex`."""
    map: int
    prefix: str
    """The prefix, real or implied, that may select the instruction: `np`, `66`, `f3` or `f2`."""
    header: bytes
    """The bytes between the prefixes and the opcode."""
    opcode: int
    tail: bytes
    """All that follows the opcode."""
    w: int = 0
    length: int = 0
    """L, or L'L."""
    vvvv: int = 0
    """As a register's number, so 0 where unused; EVEX's V' is bit 4."""
    aaa: int = 0
    z: int = 0
    b: int = 0

    @property
    def on_register(self) -> bool:
        """Whether the byte after the opcode, as a ModRM byte, names a register and not memory."""
        return self.tail[:1] >= b"\xc0"

    @property
    def uses_b4_or_x4(self) -> bool:
        """Before APX these two bits had fixed values."""
        return self.space == "evex" and bool(self.header[1] & P0_B4 or not self.header[2] & P1_X4)

    @property
    def clashing_prefix(self) -> int | None:
        """A prefix that may not stand before this header."""
        if self.space == "legacy" or not self.prefixes:
            return None
        if self.prefixes[-1] in REX:
            return self.prefixes[-1]
        clashing = (byte for byte in self.prefixes if byte in (0x66, 0xF2, 0xF3, LOCK))
        return None if self.space == "rex2" else next(clashing, None)

    def size(self, bitness: int, has_modrm: bool, immediate: int) -> int:
        """The instruction's length. Where `tail` is too short to tell, a length beyond its end."""
        size = len(self.prefixes) + len(self.header) + 1 + immediate
        short_addresses = bitness == 32 and 0x67 in self.prefixes
        return size + modrm_size(self.tail.ljust(2, b"\0"), short_addresses) if has_modrm else size


def modrm_size(tail: bytes, short_addresses: bool) -> int:
    """The length of a ModRM byte with its SIB byte and displacement."""
    mod, rm = tail[0] >> 6, tail[0] & 7
    if mod == 3:
        return 1
    if short_addresses:
        return 1 + (2 if mod == 0 and rm == 6 else mod)
    has_sib = rm == 4
    base = tail[1] & 7 if has_sib else rm
    return 1 + has_sib + (4 if base == 5 else 0, 1, 4)[mod]


def prefix_count(data: bytes, bitness: int) -> int:
    is_prefix = (byte in LEGACY_PREFIXES or (bitness == 64 and byte in REX) for byte in data)
    return next((count for count, found in enumerate(is_prefix) if not found), len(data))


def parse(data: bytes, bitness: int) -> Encoding | None:
    """None if `data` ends before the opcode."""
    count = prefix_count(data, bitness)
    prefixes, rest = data[:count], data[count:]
    space, size = header_kind(rest, bitness)
    if len(rest) <= size:
        return None
    header = rest[:size]
    found = Encoding(prefixes, space, 0, selecting_prefix(prefixes), header, rest[size], rest[size + 1 :])
    if space == "legacy":
        rex = prefixes[-1] if prefixes and prefixes[-1] in REX else 0
        return found._replace(map=dict(ESCAPES)[header], w=rex >> 3 & 1)
    if space == "rex2":
        return found._replace(map=header[1] >> 7, w=header[1] >> 3 & 1)
    return with_evex_fields(found) if space == "evex" else with_vex_fields(found)


def header_kind(rest: bytes, bitness: int) -> tuple[str, int]:
    first, second = rest.ljust(2, b"\0")[:2]
    # In 32-bit code these three are BOUND, LES and LDS unless the next byte would name a register.
    if first in (0x62, 0xC4, 0xC5) and (bitness == 64 or second >= 0xC0):
        return {0x62: ("evex", 4), 0xC4: ("vex", 3), 0xC5: ("vex", 2)}[first]
    if first == 0x8F and second & 0x1F >= FIRST_XOP_MAP:
        return "xop", 3
    if first == REX2 and bitness == 64:
        return "rex2", 2
    return "legacy", next(len(escape) for escape, _ in ESCAPES if rest.startswith(escape))


def selecting_prefix(prefixes: bytes) -> str:
    repeats = [byte for byte in prefixes if byte in (0xF2, 0xF3)]
    return f"{repeats[-1]:x}" if repeats else "66" if 0x66 in prefixes else "np"


def with_vex_fields(found: Encoding) -> Encoding:
    last = found.header[-1]
    table, w = (1, 0) if len(found.header) == 2 else (found.header[1] & 0x1F, last >> 7)
    return found._replace(map=table, w=w, vvvv=~last >> 3 & 15, length=last >> 2 & 1, prefix=IMPLIED_PREFIX[last & 3])


def with_evex_fields(found: Encoding) -> Encoding:
    _, p0, p1, p2 = found.header
    return found._replace(
        map=p0 & 7,
        w=p1 >> 7,
        vvvv=(~p1 >> 3 & 15) | (~p2 & 8) << 1,
        prefix=IMPLIED_PREFIX[p1 & 3],
        z=p2 >> 7,
        length=p2 >> 5 & 3,
        b=p2 >> 4 & 1,
        aaa=p2 & 7,
    )
