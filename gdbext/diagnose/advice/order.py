"""Which steps each kind of fault gets, and in what order: the cheapest that is likely to work comes first."""

from collections.abc import Iterator

from gdbext.diagnose.advice.architectures import draft_vectors, outline_atomics, streaming_only
from gdbext.diagnose.advice.builds import baseline_package, guard_the_call, rebuild
from gdbext.diagnose.advice.libraries import override, switches
from gdbext.diagnose.advice.machines import HOST_TYPE, other_cpus, under_qemu, virtual_cpu
from gdbext.diagnose.case import Case
from gdbext.words import listed

__all__ = ["for_disabled", "for_emulator", "for_missing", "for_unknown"]

_DOWNFALL = "gather_data_sampling"


def for_missing(case: Case, missing: frozenset[str]) -> Iterator[str]:
    # The first fault is a lower bound: whoever fixes only that crashes again a few instructions later.
    everything = missing | frozenset(case.usage.missing or () if case.usage else ())
    yield from switches(case, missing)
    yield from baseline_package(case, everything)
    yield from draft_vectors(case, missing)
    yield from streaming_only(case, missing)
    yield from virtual_cpu(case, everything)
    yield from _unless_forced(case, everything)
    if not override(case):
        yield from outline_atomics(case, everything)
    yield from guard_the_call(case, missing)
    yield from other_cpus(case, everything)


def for_disabled(case: Case) -> Iterator[str]:
    names, cpu = case.support.disabled, case.crash.cpu
    yield from switches(case, names)
    yield from baseline_package(case, names)
    if under_qemu(case):
        yield from virtual_cpu(case, names)
    # A remark names it where the evidence has its mark: XSAVE is on, and only the vector registers are off.
    if cpu and any(_DOWNFALL in remark for remark in cpu.remarks):
        yield (
            f"Run `cat /proc/cmdline` on that machine. If it has {_DOWNFALL}=force, install current microcode, which "
            "mends Downfall and leaves these registers on, or boot without that option. Remove any clearcpuid."
        )
    else:
        yield (
            f"Run `cat /proc/cmdline` on that machine: noxsave, clearcpuid and {_DOWNFALL}=force switch these "
            "registers off. Boot without them."
        )
    if cpu and cpu.virtual is not False and not under_qemu(case):
        yield f"If it is the hypervisor that withholds them, {HOST_TYPE}"
    yield from _unless_forced(case, names)


def for_unknown(case: Case) -> Iterator[str]:
    names = case.support.unknown
    if override(case):
        yield from switches(case, names)
    yield from draft_vectors(case, names)
    where = ""
    if case.arch == "riscv64":
        where = " in the isa line, which settles it if the kernel is recent enough to know the name"
    yield (
        "Run `cat /proc/cpuinfo > cpu.txt` on the machine in question, and repeat this command with `--cpu cpu.txt`. "
        f"It looks for {listed(sorted(names))}{where}."
    )
    if not override(case):
        step = next(_avoiding(case, names))
        yield f"If the CPU lacks it: {step[0].lower()}{step[1:]}"
    yield from other_cpus(case, names)


def for_emulator(case: Case) -> Iterator[str]:
    """The emulator cannot run the instruction, whatever CPU it claims to be."""
    names = case.support.missing or (case.instruction.needs if case.instruction else frozenset())
    return _avoiding(case, names) if names else iter(())


def _avoiding(case: Case, names: frozenset[str]) -> Iterator[str]:
    yield from switches(case, names)
    yield from baseline_package(case, names)
    yield from _unless_forced(case, names)


def _unless_forced(case: Case, names: frozenset[str]) -> Iterator[str]:
    """Nothing is wrong with a build that was told to take this path."""
    if not override(case):
        yield rebuild(case, names)
