"""Steps that only one architecture needs."""

from collections.abc import Iterator

from gdbext.cpu.riscv64.vectors import suspects_draft
from gdbext.diagnose.advice.data import builds_on
from gdbext.diagnose.advice.machines import HOST_TYPE
from gdbext.diagnose.advice.situation import Situation

__all__ = ["draft_vectors", "hidden_by_kernel", "kernel_may_hide", "streaming_only"]


def kernel_may_hide(situation: Situation) -> str | None:
    """The extension that the evidence denies only because the kernel does not save its registers, if there is one.

    The hwcaps, XCR0 and cpuinfo show what the kernel has switched on, whatever the CPU has."""
    cpu = situation.cpu
    if cpu is None or situation.system.emulator:
        return None
    if situation.arch != "aarch64":
        unlisted = "avx" in cpu.without_os_support and cpu.source != "glibc" and cpu.model is None
        off = unlisted or (cpu.source == "xsave" and cpu.has("avx") is False)
        return "avx" if off and _any_needs(situation, "avx") else None
    if cpu.source == "option":
        return None
    from gdbext.cpu.aarch64.deduce import may_have_unlisted

    denied = (base for base in ("sme", "sve") if cpu.has(base) is False and _any_needs(situation, base))
    return next((base for base in denied if may_have_unlisted(cpu, base)), None)


def hidden_by_kernel(situation: Situation) -> Iterator[str]:
    base = kernel_may_hide(situation)
    if base == "avx":
        yield (
            "If the CPU should have AVX, look for noxsave in `cat /proc/cmdline`, and boot without it. "
            f"In a guest, {HOST_TYPE}"
        )
    elif base:
        yield (
            f"If the CPU should have {base.upper()}, the kernel may be hiding it: look for arm64.no{base} in "
            f"`cat /proc/cmdline`, and for CONFIG_ARM64_{base.upper()}=y in /boot/config-*."
        )


def streaming_only(situation: Situation) -> Iterator[str]:
    """Code that takes SME, or a guest's stray sve2 flag, for SVE."""
    cpu = situation.cpu
    if not (cpu and cpu.has("sve") is False and _any_needs(situation, "sve")):
        return
    if cpu.has("sme"):
        yield (
            "This CPU has SME without SVE, so SVE instructions run only in streaming mode, after `smstart`. "
            "Code that takes SME or the sve2 flag as proof of SVE must test HWCAP_SVE: try a newer version of it."
        )
    from gdbext.cpu.aarch64.deduce import APPLE_GUEST

    if cpu.name == APPLE_GUEST or "sve2" in cpu.present or (cpu.model and cpu.model.name == "apple-m4"):
        yield (
            "In a virtual machine on Apple silicon, update Docker Desktop or whatever runs it: "
            "some guest kernels list SVE2 features that no Apple CPU has."
        )


def draft_vectors(situation: Situation) -> Iterator[str]:
    cpu = situation.cpu
    if not (cpu and suspects_draft(cpu) and _any_needs(situation, "v")):
        return
    if cpu.has("v") is False:
        yield "This CPU has the 0.7 draft of the vector extension, which cannot run V 1.0 code: build without V."
    else:
        yield (
            "Find out which core this is: T-Head's C906 and C910 (Allwinner D1, TH1520) report `v` but have the 0.7 "
            "draft, which cannot run V 1.0 code. For those, build without V."
        )


def _any_needs(situation: Situation, base: str) -> bool:
    return any(builds_on(situation.arch, name, [base]) for name in situation.extensions)
