"""What the kernel has switched on: XCR0's register states, and the auxiliary vector."""

from collections.abc import Mapping, Set
from dataclasses import replace

from gdbext.cpu.features import AT_HWCAP, catalogue, feature
from gdbext.cpu.model import Cpu
from gdbext.cpu.x86.cpuid import Registers, baseline, is_set

__all__ = ["STATES", "cpu_from_xcr0", "fsgsbase_allowed", "states_off", "with_states_off"]

_HWCAP2_FSGSBASE = 1 << 1

STATES = {"xsave": 0x1, "avx": 0x6, "avx512": 0xE6, "pkru": 1 << 9, "amx": 3 << 17, "apx": 1 << 19, "lwp": 1 << 62}
"""The XCR0 bits that each state needs (Intel SDM volume 1, 13.1; AMD APM volume 2, 11.5)."""
_PROVES = {"xsave": "xsave", "avx": "avx", "avx512": "avx512f", "pkru": "pku", "amx": "amx_tile", "apx": "apx_f"}


def states_off(xcr0: int | None) -> frozenset[str]:
    """None of them if `xcr0` is unknown, or has bit 0 clear as no real one does."""
    if xcr0 is None or not xcr0 & STATES["xsave"]:
        return frozenset()
    return frozenset(state for state, bits in STATES.items() if xcr0 & bits != bits)


def fsgsbase_allowed(auxv: Mapping[int, int]) -> bool | None:
    return bool(auxv[AT_HWCAP[2]] & _HWCAP2_FSGSBASE) if AT_HWCAP[2] in auxv else None


def with_states_off(cpu: Cpu, off: Set[str]) -> Cpu:
    """Features of those states cannot run: disabled where the CPU has them, and otherwise missing."""
    affected = {row.name for row in catalogue(cpu.arch).values() if row.state in off}
    return replace(
        cpu,
        absent=cpu.absent | (affected - cpu.present),
        without_os_support=cpu.without_os_support | {name for name in affected if cpu.has(name)},
    )


def cpu_from_xcr0(arch: str, xcr0: int | None, auxv: Mapping[int, int]) -> Cpu | None:
    """The little that a process shows without glibc's record; None if it shows nothing."""
    known = xcr0 is not None and bool(xcr0 & STATES["xsave"])
    answers = _hwcap_answers(arch, auxv)
    if not known and not answers:
        return None
    off = states_off(xcr0)
    present = baseline(arch) | {name for name, answer in answers.items() if answer}
    if known:
        # An XCR0 of x87 and SSE alone also stands for a CPU that has no XSAVE.
        proven = {name for state, name in _PROVES.items() if state not in off}
        present |= proven if proven != {"xsave"} else set()
    absent = frozenset(name for name, answer in answers.items() if not answer) - present
    cpu = Cpu(arch, "xsave" if known else "auxv", present=present, absent=absent, remarks=_remarks(arch, off))
    return with_states_off(cpu, off)


def _hwcap_answers(arch: str, auxv: Mapping[int, int]) -> dict[str, bool | None]:
    """AT_HWCAP is leaf 1's EDX."""
    answers: dict[str, bool | None] = {"fsgsbase": True} if fsgsbase_allowed(auxv) else {}
    leaves = {(1, 0): Registers(0, 0, 0, auxv.get(AT_HWCAP[1], 0))}
    rows = [row for row in catalogue(arch).values() if row.cpuid and row.cpuid[:3] == (1, 0, "edx")]
    bits = {row.name: is_set(leaves, row.cpuid) for row in rows if row.cpuid}
    # Without the FPU's bit it is something else: on x86-64, glibc's getauxval gives a value of its own.
    return answers | bits if bits["fpu"] else answers


def _remarks(arch: str, off: Set[str]) -> tuple[str, ...]:
    lowest = next((_PROVES[state] for state in ("avx", "avx512", "amx") if state in off), None)
    if lowest is None:
        return ()
    return (
        f"XCR0 shows that the {feature(arch, lowest).family} registers were off. It cannot tell a CPU without them "
        "from a kernel or hypervisor that switched them off: lscpu on that machine shows more.",
    )
