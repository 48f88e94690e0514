"""What a CPU says when code asks it: CPUID, XCR0 and the hwcaps. Bits that its description leaves open are unknown."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_

from gdbext.cpu.features import AT_HWCAP, catalogue
from gdbext.cpu.model import Cpu
from gdbext.cpu.x86.cpuid import EXTENDED, OSPKE, OSXSAVE, Registers
from gdbext.cpu.x86.identify import VENDORS
from gdbext.cpu.x86.named import CpuidSignature, signature_for
from gdbext.cpu.x86.xsave import STATES
from gdbext.isa.bits import ANYTHING, Bits, bit_for

__all__ = ["CpuAnswers"]

_WITH_SUBLEAVES = (7, 0xD, 0x14, 0x1E)
_X87_AND_SSE = 3
_NO_MODEL = (6, 0, 0)
"""A family, model and stepping that code does not know, so that it goes by the features."""
_LAST_EXTENDED = EXTENDED + 8


class CpuAnswers:
    def __init__(self, cpu: Cpu) -> None:
        self._cpu, self._rows = cpu, catalogue(cpu.arch).values()

    def hwcaps(self, kind: int | None) -> Bits:
        found = ANYTHING
        for row in self._rows:
            if row.hwcap and AT_HWCAP[row.hwcap.word] == kind:
                found = found.with_field(row.hwcap.bit, 1, bit_for(self._cpu.can_use(row.name)))
        return found

    def cpuid(self, leaf: int, subleaf: int | None) -> Sequence[Bits]:
        return self._leaves.get((leaf, subleaf if leaf in _WITH_SUBLEAVES else 0)) or [ANYTHING] * 4

    def xcr0(self) -> Bits:
        found = ANYTHING
        # A state's bits include those of the state that it builds on, which therefore comes later.
        for state, bits in sorted(STATES.items(), key=lambda item: -item[1]):
            usable = reduce(or_, (bit_for(self._cpu.can_use(row.name)) for row in self._rows if row.state == state))
            found = found & Bits(~bits) | usable.signed(1) & Bits(bits)
        return found | Bits(_X87_AND_SSE)

    @cached_property
    def _leaves(self) -> dict[tuple[int, int | None], list[Bits]]:
        cpu, leaves = self._cpu, dict[tuple[int, int | None], list[Bits]]()
        # Intel's CPUs run AMD's extended MMX as part of SSE, but do not set its bit.
        bits = {row.cpuid: None if row.implied_by and cpu.has(row.name) else cpu.has(row.name) for row in self._rows}
        bits |= {OSXSAVE: cpu.can_use("xsave"), OSPKE: cpu.can_use("pku")}
        for where, answer in bits.items():
            if where:
                registers = leaves.setdefault((where.leaf, where.subleaf), [ANYTHING] * 4)
                index = Registers._fields.index(where.register)
                registers[index] = registers[index].with_field(where.bit, 1, bit_for(answer))
        had = [(where.leaf, where.subleaf) for where, answer in bits.items() if where and answer]
        signature = (cpu.model and signature_for(cpu.model)) or CpuidSignature(
            (cpu.name or "").split(" ")[0], *_NO_MODEL
        )
        last = max([0xA, *(leaf for leaf, _ in had if leaf < EXTENDED)])
        leaves[0, 0] = [Bits(last), *_vendor_words(signature.vendor)]
        leaves[EXTENDED, 0] = [Bits(_LAST_EXTENDED), *[ANYTHING] * 3]
        leaves[1, 0][0] = _version(signature)
        leaves[7, 0][0] = Bits(int((7, 1) in had))
        return leaves


def _vendor_words(vendor: str | None) -> list[Bits]:
    """In EBX, ECX and EDX. A level stands for many CPUs: what goes wrong on Intel's goes wrong on the level."""
    text = next((text for text, name in VENDORS.items() if name == vendor), "GenuineIntel").encode()
    return [Bits(int.from_bytes(text[at : at + 4], "little")) for at in (0, 8, 4)]


def _version(signature: CpuidSignature) -> Bits:
    """Leaf 1's EAX."""
    _, family, model, stepping = signature
    known = Bits(max(family - 0xF, 0) << 20 | model >> 4 << 16 | min(family, 0xF) << 8 | (model & 0xF) << 4)
    return known.with_field(0, 4, ANYTHING if stepping is None else Bits(stepping))
