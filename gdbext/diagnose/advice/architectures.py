"""Steps that only Arm or RISC-V needs."""

from collections.abc import Iterator

from gdbext.cpu.riscv64.vectors import suspects_draft
from gdbext.diagnose.advice.data import builds_on
from gdbext.diagnose.case import Case

__all__ = ["draft_vectors", "outline_atomics", "streaming_only"]


def outline_atomics(case: Case, names: frozenset[str]) -> Iterator[str]:
    if "atomics" in names and not case.location.generated and case.language not in ("go", "rust"):
        yield "With `-moutline-atomics` (gcc 10, clang 12) that build still uses LSE atomics on CPUs that have them."


def streaming_only(case: Case, names: frozenset[str]) -> Iterator[str]:
    """Code that takes SME, or a guest's stray sve2 flag, for SVE."""
    cpu = case.crash.cpu
    if not (cpu and cpu.has("sve") is False and _any_needs(case, names, "sve")):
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


def draft_vectors(case: Case, names: frozenset[str]) -> Iterator[str]:
    cpu = case.crash.cpu
    if not (cpu and suspects_draft(cpu) and _any_needs(case, names, "v")):
        return
    if cpu.has("v") is False:
        yield "This CPU has the 0.7 draft of the vector extension, which cannot run V 1.0 code: build without V."
    else:
        yield (
            "Find out which core this is: T-Head's C906 and C910 (Allwinner D1, TH1520) report `v` but have the 0.7 "
            "draft, which cannot run V 1.0 code. For those, build without V."
        )


def _any_needs(case: Case, names: frozenset[str], base: str) -> bool:
    return any(builds_on(case.arch, name, [base]) for name in names)
