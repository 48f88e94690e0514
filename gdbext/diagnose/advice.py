"""What to do about an extension that is missing, switched off or in doubt."""

from collections.abc import Iterable, Iterator

from gdbext.cpu.features import level_needed
from gdbext.diagnose.case import Case, listed

__all__ = ["for_disabled", "for_missing", "for_unknown"]


def for_missing(case: Case, missing: frozenset[str]) -> Iterator[str]:
    # The first fault is a lower bound: whoever fixes only that crashes again a few instructions later.
    everything = missing | frozenset(case.usage.missing or () if case.usage else ())
    yield _rebuild(case, everything)
    yield from _other_cpus(case, everything)


def for_disabled(case: Case) -> Iterator[str]:
    yield (
        "Look in /proc/cmdline on that machine for noxsave, clearcpuid or gather_data_sampling=force, "
        "which switch these registers off, and remove it."
    )
    yield "In a virtual machine, give the guest XSAVE: set its CPU type to host."
    yield _rebuild(case, case.support.disabled)


def for_unknown(case: Case) -> Iterator[str]:
    unknown = sorted(case.support.unknown)
    yield (
        "Run `cat /proc/cpuinfo > cpu.txt` on the machine in question, and repeat this command with `--cpu cpu.txt`. "
        f"It looks for {listed(unknown)}."
    )
    yield "If the CPU lacks it: " + _lower_first(_rebuild(case, unknown))
    yield from _other_cpus(case, unknown)


def _rebuild(case: Case, names: Iterable[str]) -> str:
    if case.location.generated:
        return (
            f"Tell the JIT compiler that wrote this code not to use {listed(case.titles(names))}, and report it there."
        )
    cpu = case.crash.cpu
    flags = ["-march=native", *(f.compiler_flag for f in case.features(names) if f.compiler_flag)]
    march = (cpu and cpu.level) or ("x86-64" if case.arch == "x86_64" else "i686")
    return (
        f"Install a build of {case.subject} without {listed(case.titles(names))}, "
        f"or rebuild it with -march={march} in place of {listed(dict.fromkeys(flags), 'or')}."
    )


def _other_cpus(case: Case, names: Iterable[str]) -> Iterator[str]:
    features = case.features(names)
    level = level_needed(case.arch, [f.name for f in features])
    holders = list(dict.fromkeys(f.cpus for f in features if f.cpus))
    gone = {f.family: f.cpus for f in features if f.dropped}
    for title, cpus in gone.items():
        yield f"Current CPUs no longer have {title}. Those that did: {cpus}."
    if holders and not gone:
        yield f"Or run it on {f'an {level} CPU' if level else 'a CPU that has it'}: {'; '.join(holders)}."


def _lower_first(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
