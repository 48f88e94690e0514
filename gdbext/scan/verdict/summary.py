"""The verdict on a whole input, in a sentence, and what to do about it."""

import os
from collections.abc import Iterator, Sequence

from gdbext.cpu.features import levels
from gdbext.cpu.lookup import as_architecture
from gdbext.cpu.model import Cpu
from gdbext.cuda.targets import gencode
from gdbext.scan.verdict.question import Question
from gdbext.scan.verdict.results import FileScan, Outcome, Reason, Scan, worst
from gdbext.words import counted, listed

__all__ = ["summed_up"]

_OPENINGS = {Outcome.RUNS: "Runs on {}", Outcome.UNSURE: "Unsure whether it runs on {}", Outcome.FAULTS: "Faults on {}"}
_QEMU_MODELS = {
    **{name.lower(): name for name in ("Penryn", "Nehalem", "Westmere", "SandyBridge", "IvyBridge", "Haswell")},
    "broadwell": "Broadwell",
    "core2": "Conroe",
    "qemu64": "qemu64",
    "kvm64": "kvm64",
    "x86-64": "Opteron_G1,-pni",
    "x86-64-v2": "Nehalem",
    "x86-64-v3": "Haswell",
}


def summed_up(name: str, files: tuple[FileScan, ...], question: Question, notes: Sequence[str]) -> Scan:
    verdict, cpu = worst(file.counts_as for file in files), question.cpu
    deciding = [file for file in files if file.counts_as is verdict]
    unnamed = "the given CPU" if cpu and cpu.source == "option" else "this CPU"
    machine = "an unknown CPU" if cpu is None else "this machine" if cpu.source == "host" else cpu.name or unnamed
    machine += f" with {question.gpu}" if question.gpu else ""
    shown = os.path.basename(name.rstrip("/")) or name
    if not files:
        clause = f"{shown} holds no native code"
    elif len(deciding) == 1 and deciding[0].error:
        clause = f"{os.path.basename(deciding[0].path)} is missing or could not be read"
    elif len(deciding) == 1 and not deciding[0].stand_in:
        clause = f"{os.path.basename(deciding[0].path)} {deciding[0].summary}"
    elif verdict is Outcome.RUNS:
        clause = f"the {len(files):,} files scanned for {shown} need nothing that it lacks, or test for it first"
    else:
        state = "would fault" if verdict is Outcome.FAULTS else "could not be decided"
        clause = f"{len(deciding):,} of the {counted(len(files), 'file')} scanned for {shown} {state}"
    if question.gpu and not any(file.cuda for file in files):
        notes = [*notes, "It holds no CUDA code, so the GPU makes no difference."]
    summary = f"{_OPENINGS[verdict].format(machine)}: {clause}."
    gpu = str(question.gpu) if question.gpu else None
    advice = dict.fromkeys(_advice(deciding, question) if verdict is not Outcome.RUNS else ())
    return Scan(name, verdict, summary, cpu and cpu.resolved(), gpu, files, tuple(advice), tuple(notes))


def _advice(files: list[FileScan], question: Question) -> Iterator[str]:
    on_cpu = [file for file in files if file.reason.outcome is Outcome.FAULTS and not file.stand_in]
    if on_cpu and question.cpu:
        yield from _rebuild(on_cpu, as_architecture(question.cpu, on_cpu[0].arch or "") or question.cpu)
    if question.gpu and any(file.cuda and file.cuda.without_code for file in files):
        unsure = "If a launch fails with error 209, install" if files[0].verdict is Outcome.UNSURE else "Install"
        yield f"{unsure} a build for {question.gpu}, or rebuild with `{gencode(question.gpu)}`."
    for file in files:
        if file.reason is Reason.CRASHED:
            yield "`explain-sigill` says why, and what to do."
        elif file.reason is Reason.ARCHITECTURE and levels(file.arch or ""):
            yield f"Name an {file.arch} CPU with `--cpu`, such as `--cpu {levels(file.arch or '')[0]}`."
        elif file.verdict is Outcome.UNSURE and file.unknown and not file.unguarded:
            yield "Say what the CPU has: run `lscpu > cpu.txt` on that machine, and give `--cpu cpu.txt`."
        elif file.stand_in or file.reason in (Reason.UNCLEAR, Reason.EXPORTED, Reason.WRONG_TEST):
            yield _advice_to_try_it(files, question.cpu)
        if file.reason is Reason.WRONG_TEST:
            name = os.path.basename(file.path)
            yield f"If it faults there, the test in {name} must ask for {listed(file.unguarded)} too."


def _advice_to_try_it(files: list[FileScan], cpu: Cpu | None) -> str:
    model = _QEMU_MODELS.get(cpu.model.name) if cpu and cpu.model and cpu.source == "option" else None
    where = "here" if cpu and cpu.source == "host" else "on such a CPU"
    where += f", or as `qemu-x86_64 -cpu {model} PROGRAM`" if model else ""
    extension = next((name for file in files for name in file.unguarded or file.missing), "EXTENSION")
    return f"To find out, run your workload {where}. `--list {extension}` shows the code."


def _rebuild(files: list[FileScan], cpu: Cpu) -> Iterator[str]:
    culprits = {file.culprit or os.path.basename(file.path) for file in files}
    what = culprits.pop() if len(culprits) == 1 else "these files"
    how = f"with `-march={cpu.march}` and no `-m` option for a newer CPU" if cpu.march else "for the baseline"
    yield f"Install a build of {what} for older CPUs, or rebuild {how}."
    ladder = levels(cpu.arch)
    needed = max((ladder.index(file.level) for file in files if file.level in ladder), default=0)
    if needed > (ladder.index(cpu.level) if cpu.level else 0):
        yield f"Or run it on a CPU of level {ladder[needed]}; check with `--cpu {ladder[needed]}`."
