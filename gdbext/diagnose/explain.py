"""A crash to its report: the first cause that fits decides."""

from collections.abc import Callable, Iterator

from gdbext.cpu.model import Cpu, Support
from gdbext.diagnose.case import Case, Finding, support_for
from gdbext.diagnose.causes import bad_code, extensions, no_code, signals, traps
from gdbext.diagnose.report import Decoded, NeededFile, Report, Verdict
from gdbext.evidence.crash import Crash
from gdbext.evidence.fault import Delivery
from gdbext.evidence.target import Origin
from gdbext.isa import ARCHITECTURES
from gdbext.isa.instruction import Instruction, Kind

__all__ = ["explain", "judge"]

# The order matters: bytes that are not code decode as something too, and a probe uses a missing extension on purpose.
_CAUSES: tuple[Callable[[Case], Finding | None], ...] = (
    signals.other_signal,
    signals.sent_signal,
    signals.leftover_frame,
    no_code.unsupported_architecture,
    no_code.file_needed,
    no_code.unreadable_memory,
    bad_code.outside_code,
    bad_code.inside_instruction,
    bad_code.invalid_bytes,
    bad_code.unbacked_guess,
    traps.deliberate_trap,
    extensions.privileged,
    extensions.no_shadow_stack,
    extensions.missing_extension,
    extensions.disabled_by_os,
    extensions.needs_extension,
)


def explain(crash: Crash) -> Report:
    case = Case(crash)
    finding = next(filter(None, (cause(case) for cause in _CAUSES)), None) or extensions.should_run(case)
    # What garbage happens to decode as says nothing about the CPU.
    garbage = finding.verdict is Verdict.INVALID_CODE
    judged = crash.instruction is not None and crash.arch in ARCHITECTURES
    missing, unknown, disabled = _sorted(Support() if garbage else case.support) if judged else (None, None, None)
    usage = None if garbage else case.usage
    return Report(
        crash.input,
        finding.verdict,
        finding.summary,
        crash.arch,
        crash.origin.value,
        crash.instruction,
        crash.code_source,
        missing,
        unknown,
        disabled,
        cpu=crash.cpu,
        location=crash.location,
        vector_usage=usage,
        signal=crash.signal,
        thread=crash.thread,
        needed_file=_needed_file(crash),
        details={**finding.details, **_details(crash)},
        advice=tuple(dict.fromkeys(finding.advice)),
        warnings=tuple(dict.fromkeys([*finding.warnings, *_warnings(case), *(usage.warnings if usage else ())])),
    )


def judge(instruction: Instruction, arch: str, cpu: Cpu | None) -> Decoded:
    return Decoded(arch, instruction, *_sorted(support_for(instruction, cpu))) if cpu else Decoded(arch, instruction)


def _sorted(support: Support) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    return tuple(sorted(support.missing)), tuple(sorted(support.unknown)), tuple(sorted(support.disabled))


def _needed_file(crash: Crash) -> NeededFile | None:
    image = crash.image
    if image is None or image.problem is None or crash.instruction:
        return None
    return NeededFile(image.module.path, image.build_id, image.problem.kind)


def _details(crash: Crash) -> dict[str, str]:
    if crash.delivery is not Delivery.HANDLER or crash.signal is None:
        return {}
    outcome = f"ended in {crash.signal.name}" if crash.origin is Origin.CORE else "is running"
    return {"handler": f"the program's own handler caught the fault and {outcome}; this is the fault below it"}


def _warnings(case: Case) -> Iterator[str]:
    crash = case.crash
    yield from crash.warnings
    if crash.code_source == "unverified-file":
        yield (
            f"Unverified: the core has no build-id for {case.subject}, so nothing proves that the file on disk is the "
            "one that crashed. If it has been replaced since, this report is wrong."
        )
    if crash.code_source == "memory" and crash.image and crash.image.problem:
        yield f"{crash.image.module.path} is {crash.image.problem.state}; the instruction is from the process's memory."
    if crash.image and crash.image.elf and crash.image.passed_over:
        yield f"{crash.image.passed_over} is another build, so {crash.image.elf.path} was read instead."
    if crash.instruction and not crash.instruction.exact and crash.instruction.needs:
        known = crash.instruction.kind is not Kind.GUESSED
        yield "The extensions are inferred from the encoding" + (
            ", because iced-x86 is not available on this machine." if known else ": no decoder here knows these bytes."
        )
    if crash.recorded_cpu and crash.recorded_cpu.name and crash.cpu and crash.recorded_cpu.name != crash.cpu.name:
        yield f"This judges {case.this_cpu}, as asked; the process ran on {crash.recorded_cpu.name}."
    if crash.cpu and (case.support.missing or case.support.unknown or case.support.disabled):
        yield from crash.cpu.remarks
