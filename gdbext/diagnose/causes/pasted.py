"""What pasted text shows where it has no instruction."""

import os
import signal
from collections.abc import Iterator

from gdbext.cpu.features import feature
from gdbext.diagnose.advice.data import rows
from gdbext.diagnose.advice.steps import AdviceStep, as_path, command
from gdbext.diagnose.case import Case, Finding
from gdbext.diagnose.report import Verdict
from gdbext.evidence.fault import Delivery
from gdbext.words import listed

__all__ = ["announced_trap", "failed_self_check", "loader_refusal", "no_instruction", "no_sigill"]

_SUSPECTS_SHOWN = 4
_RUN = "On the machine that crashes, run `gdbext run -- COMMAND`. That settles it."
_WITH_GDB = (
    "With gdb alone: `gdb -batch -ex run -ex 'x/i $pc' -ex 'x/16xb $pc' -ex bt --args COMMAND`. "
    "Give its output{cpu} to `gdbext explain`."
)
_TRAPS = {
    "rust": ("Rust aborted after a panic", "Run it with RUST_BACKTRACE=1, and read the first panic that it prints."),
    "v8": (
        "a check in V8 or Chromium failed",
        "The message before the signal is the error. Search for that, or report it.",
    ),
    "swift": ("a Swift run-time check failed", "The message before the signal is the error."),
    "julia": ("Julia reached code that its compiler took for unreachable", "Report it to Julia, with the expression."),
}


def loader_refusal(case: Case) -> Finding | None:
    pasted = case.crash.pasted
    if pasted is None or case.instruction or not (pasted.refused_level or pasted.refused_file):
        return None
    who = "this system's C library" if pasted.refused_level else os.path.basename(pasted.refused_file or "")
    level = pasted.refused_level or "a higher x86-64 level"
    return Finding(
        Verdict.MISSING_EXTENSION,
        f"The loader refused to start it: {who} was built for {level}, and this CPU is below that.",
        [
            "In a virtual machine, set the CPU type to host: qemu64 and kvm64 are below x86-64-v2.",
            "Otherwise use an image or a build for an older level. `/lib64/ld-linux-x86-64.so.2 --help` lists the "
            "levels that the CPU has.",
        ],
    )


def failed_self_check(case: Case) -> Finding | None:
    wanted = case.crash.pasted.self_check if case.crash.pasted else None
    if wanted is None or case.instruction:
        return None
    return Finding(
        Verdict.MISSING_EXTENSION,
        f"A library found that it was built for {wanted}, which this CPU does not have, and stopped.",
        ["Install a build of it for older CPUs.", "In a virtual machine, try setting the CPU type to host."],
    )


def no_sigill(case: Case) -> Finding | None:
    crash = case.crash
    if crash.pasted is None or crash.delivery is not Delivery.NONE:
        return None
    if crash.signal:
        what = "a breakpoint or a warning" if crash.signal.number == signal.SIGTRAP else crash.signal.name
        return Finding(Verdict.NO_FAULT, f"No SIGILL: this text shows {what}, not an illegal instruction.")
    if crash.pasted.compile_error:
        summary = "No SIGILL: this is a compile error. The build failed, and nothing crashed."
        return Finding(Verdict.NO_FAULT, summary, details={"first error": crash.pasted.compile_error})
    if crash.cpu and crash.cpu.source == "text":
        return Finding(Verdict.NO_FAULT, "No SIGILL: this text describes a CPU, but no crash.", [_RUN], _lacks(case))
    return Finding(Verdict.NO_FAULT, "No SIGILL and no CUDA error that gdbext can recognise in this text.", [_RUN])


def announced_trap(case: Case) -> Finding | None:
    pasted = case.crash.pasted
    if pasted is None or pasted.trap is None or case.instruction:
        return None
    why, step = _TRAPS[pasted.trap]
    return Finding(
        Verdict.DELIBERATE_TRAP,
        case.headline(f"the program stopped itself on purpose: {why}"),
        [step],
        warnings=["This rests on the message: the text does not show the instruction. `gdbext run -- COMMAND` would."],
    )


def no_instruction(case: Case) -> Finding | None:
    crash = case.crash
    if crash.pasted is None or case.instruction:
        return None
    where = f" in {case.subject}" if case.location.file else ""
    if crash.pasted.mentioned_only:
        summary = "The text speaks of an illegal instruction, but shows neither the crash nor the instruction."
    elif crash.pasted.raised:
        summary = case.headline("the text shows only where the signal was raised, perhaps again by a handler")
    else:
        summary = case.headline(f"an instruction{where} was refused, but the text does not show which")
    return Finding(Verdict.UNDETERMINED, summary, _steps(case), _lacks(case))


def _steps(case: Case) -> Iterator[AdviceStep]:
    crash, location = case.crash, case.location
    if crash.emulator == "valgrind":
        yield "Run Valgrind without -q: it then prints the bytes, if this is an instruction that it does not implement."
    if crash.pasted and crash.pasted.in_kernel:
        yield "This fault is in the kernel. Paste the whole oops: its `Code:` line has the instruction."
        return
    yield _RUN
    if suspects := _suspects(case):
        flags = [flag for flag in case.build_flags if flag == "-march=native" or _suspect_flag(case, flag)]
        named = f" The text's {listed(f'`{flag}`' for flag in flags[:_SUSPECTS_SHOWN])} may be why." if flags else ""
        yield (
            f"The likeliest cause is code built for {suspects[0]}, which this CPU lacks: "
            f"try a build without it, or a CPU that has it.{named}"
        )
    if location.file and (location.address is not None or location.file_address is not None):
        explaining = command("gdbext", "explain", "TEXT", as_path(os.path.basename(location.file)))
        yield [f"Or get the very {case.subject} that crashed, and give it with this text: ", explaining, "."]
    yield _WITH_GDB.format(cpu="" if crash.cpu else " and that of `lscpu`")


def _suspect_flag(case: Case, flag: str) -> bool:
    cpu = case.crash.cpu
    return bool(cpu) and any(
        feature(case.arch, name).compiler_flag == flag and cpu and cpu.can_use(name) is False for name in _usual(case)
    )


def _usual(case: Case) -> list[str]:
    return [name for row in rows("suspects", case.arch) for name in row["features"].split()]


def _suspects(case: Case) -> list[str]:
    """What the CPU lacks, of the extensions that builds commonly assume, the likeliest first."""
    cpu = case.crash.cpu
    lacking = [name for name in _usual(case) if cpu and cpu.can_use(name) is False]
    return list(dict.fromkeys(title for name in lacking for title in case.titles([name])))


def _lacks(case: Case) -> dict[str, str]:
    suspects = _suspects(case)[:_SUSPECTS_SHOWN]
    return {"it lacks": ", ".join(suspects) + (" (the likeliest first)" if suspects[1:] else "")} if suspects else {}
