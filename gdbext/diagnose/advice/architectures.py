"""Steps that only Arm or RISC-V needs."""

from collections.abc import Iterator

from gdbext.cpu.riscv64.vectors import suspects_draft
from gdbext.diagnose.advice.data import builds_on
from gdbext.diagnose.advice.situation import Situation

__all__ = ["draft_vectors", "hidden_by_kernel", "streaming_only"]


def hidden_by_kernel(situation: Situation) -> Iterator[str]:
    """The hwcaps deny SVE and SME where the kernel does not save their registers, whatever the CPU has."""
    cpu = situation.cpu
    if cpu is None or cpu.source == "option" or situation.arch != "aarch64" or situation.system.emulator:
        return
    for base in ("sme", "sve"):
        if cpu.has(base) is False and _any_needs(situation, base) and (cpu.model is None or cpu.model.may_have(base)):
            yield (
                f"If the CPU should have {base.upper()}, the kernel may be hiding it: look for arm64.no{base} in "
                f"`cat /proc/cmdline`, and for CONFIG_ARM64_{base.upper()}=y in /boot/config-*."
            )
            return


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
