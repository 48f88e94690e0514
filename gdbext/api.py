"""gdbext from Python. Each function returns a frozen dataclass; `to_dict` gives what `--json` prints for it.

Unreadable input and unknown names raise `GdbextError`.
"""

import os
from collections.abc import Iterable

from gdbext.cpu.lookup import host_cpu, resolve_cpu
from gdbext.cpu.model import Cpu
from gdbext.diagnose.explain import explain as _diagnose
from gdbext.diagnose.explain import judge
from gdbext.diagnose.report import Decoded, Report, Verdict
from gdbext.elf.file import ElfFile
from gdbext.errors import GdbextError, InputError, UsageError
from gdbext.evidence.code.image import Search
from gdbext.inputs.content import Content, Input, Options, crash_in, opened
from gdbext.inputs.hexbytes import parse_hex
from gdbext.isa import architecture
from gdbext.isa.instruction import Instruction
from gdbext.render.json import to_dict
from gdbext.render.schema import Object
from gdbext.scan.verdict.results import Outcome, Scan

__all__ = [
    "Decoded",
    "GdbextError",
    "Instruction",
    "Outcome",
    "Report",
    "Scan",
    "Verdict",
    "decode",
    "explain",
    "explain_text",
    "scan",
    "to_dict",
]

Path = str | os.PathLike[str]


def explain(
    path: Path,
    *,
    cpu: str | Cpu | None = None,
    gpu: str | None = None,
    exe: Path | None = None,
    sysroot: Path | None = None,
    backtrace: bool = False,
) -> Report:
    """Explain a core, a GPU dump, a text or one saved report. The options are those of `gdbext explain`."""
    options = options_for(cpu, gpu, exe, sysroot, backtrace)
    with opened(os.fspath(path)) as source:
        return _only_report(source) if source.content is Content.SAVED else _diagnose(crash_in(source, options))


def explain_text(text: str, *, cpu: str | Cpu | None = None, gpu: str | None = None) -> Report:
    """Explain what somebody pasted."""
    source = Input("text", "", Content.TEXT, text.encode(errors="replace"))
    return _diagnose(crash_in(source, options_for(cpu, gpu, None, None, False)))


def decode(data: bytes | str, arch: str = "x86_64", *, cpu: str | Cpu | None = None) -> Decoded:
    """What the first instruction in `data` needs. A string is read as hex."""
    code = parse_hex(data, arch) if isinstance(data, str) else bytes(data)
    if not code:
        raise InputError("there are no bytes to decode", "Give at least one.")
    return judge(architecture(arch).decode(code), arch, resolve_cpu(cpu, arch) if isinstance(cpu, str) else cpu)


def scan(
    path: Path,
    cpu: str | Cpu | None = None,
    *,
    gpu: str | None = None,
    deps: bool = False,
    places: Iterable[str] = (),
    jobs: int = 1,
) -> Scan:
    """Will a file, a wheel or a folder run on `cpu`, by default this machine's? The options are `gdbext scan`'s.

    `places` is its `--list`. More than one of `jobs` forks the calling process.
    """
    from gdbext.scan.verdict.question import ask
    from gdbext.scan.verdict.run import scan_path

    judged = resolve_cpu(cpu) if isinstance(cpu, str) else cpu or host_cpu()
    return scan_path(os.fspath(path), ask(judged, gpu, [places] if isinstance(places, str) else places), deps, jobs)


def options_for(
    cpu: str | Cpu | None, gpu: str | None, exe: Path | None, sysroot: Path | None, backtrace: bool
) -> Options:
    if exe is not None:
        ElfFile(os.fspath(exe))
    if sysroot is not None and not os.path.isdir(sysroot):
        raise UsageError(f"the sysroot {sysroot} is not a folder", "Give the root of the other machine's files.")
    if gpu:
        from gdbext.cuda.targets import parse_gpu

        gpu = str(parse_gpu(gpu))
    search = Search(None if exe is None else os.fspath(exe), None if sysroot is None else os.fspath(sysroot))
    return Options(resolve_cpu(cpu) if isinstance(cpu, str) else cpu, gpu, search, backtrace)


def saved_in(source: Input) -> list[Object | InputError]:
    from gdbext.paste.clean import decode as decode_text
    from gdbext.render.saved import saved_objects

    return list(saved_objects(decode_text(source.data[:], source.name), source.name))


def _only_report(source: Input) -> Report:
    from gdbext.render.saved import from_dict

    found = saved_in(source)
    if isinstance(found[0], InputError):
        raise found[0]
    report = from_dict(found[0]) if len(found) == 1 and "verdict" in found[0] else None
    if not isinstance(report, Report):
        raise InputError(
            f"{source.name} does not hold exactly one report", "Read it with `gdbext explain`, or as JSON."
        )
    return report
