"""The CPU of an Arm or RISC-V process, from what the kernel told it as it started."""

import re
from collections.abc import Iterable, Mapping

from gdbext.cpu.aarch64 import deduce as aarch64
from gdbext.cpu.aarch64.midr import recorded_id
from gdbext.cpu.arm import deduce as arm
from gdbext.cpu.features import AT_HWCAP, catalogue
from gdbext.cpu.listing import listed_cpu
from gdbext.cpu.model import Cpu
from gdbext.cpu.riscv64.vectors import maybe_draft

__all__ = ["cpu_of_process"]

# Linux's include/uapi/linux/auxvec.h.
_AT_RSEQ_FEATURE_SIZE = 27
_AT_L1I_CACHESIZE = 40
_AT_MINSIGSTKSZ = 51
# The first kernel that passes each entry, which dates the one that started the process.
_FIRST_PASSED = {
    "aarch64": {_AT_MINSIGSTKSZ: (4, 18), AT_HWCAP[2]: (5, 2), _AT_RSEQ_FEATURE_SIZE: (6, 3), AT_HWCAP[3]: (6, 13)},
    "arm": {_AT_RSEQ_FEATURE_SIZE: (6, 3)},
    "riscv64": {},
}
_PLATFORM = re.compile(r"v(\d)[lb]")


def cpu_of_process(arch: str, auxv: Mapping[int, int], platform: str | None, data: Iterable[bytes]) -> Cpu | None:
    """`platform` is AT_PLATFORM's string, and `data` the writable data of ld.so or of a static program."""
    arch = "arm" if arch == "thumb" else arch
    if arch not in _FIRST_PASSED or not auxv.get(AT_HWCAP[1]):
        return None
    bits = {row.name: row.hwcap for row in catalogue(arch).values() if row.hwcap}
    shown = frozenset(name for name, (word, bit) in bits.items() if auxv.get(AT_HWCAP[word], 0) >> bit & 1)
    kernel = max((version for entry, version in _FIRST_PASSED[arch].items() if entry in auxv), default=(0,))
    cpu = listed_cpu(arch, "auxv", shown, frozenset(bits), kernel)
    if arch == "aarch64":
        found = recorded_id(data) if "cpuid" in shown else None
        return aarch64.deduced(cpu, {found} if found else set())
    if arch == "arm":
        stated = _PLATFORM.fullmatch(platform or "")
        return arm.deduced(cpu, int(stated[1]) if stated else None)
    # Linux 6.5 brought both V 1.0 and AT_MINSIGSTKSZ. qemu passes no cache sizes, and neither entry.
    vendor_kernel = _AT_L1I_CACHESIZE in auxv and _AT_MINSIGSTKSZ not in auxv
    return maybe_draft(cpu) if "v" in shown and vendor_kernel else cpu
