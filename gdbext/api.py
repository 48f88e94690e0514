"""gdbext from Python. Each function returns a frozen dataclass; `to_dict` gives what `--json` prints for it.

Unreadable input and unknown names raise `GdbextError`.
"""

import os

from gdbext.cpu.lookup import resolve_cpu
from gdbext.cpu.model import Cpu
from gdbext.cuda.targets import parse_gpu
from gdbext.diagnose.explain import explain as _diagnose
from gdbext.diagnose.explain import judge
from gdbext.diagnose.report import Decoded, Report, Verdict
from gdbext.elf.core import CoreFile
from gdbext.elf.file import ElfFile
from gdbext.errors import GdbextError, InputError, UsageError
from gdbext.evidence.collect import Collector
from gdbext.evidence.core import CoreTarget
from gdbext.evidence.crash import CudaRequest
from gdbext.evidence.cuda.dump import crash_from_dump, is_gpu_dump
from gdbext.evidence.hexbytes import parse_hex
from gdbext.evidence.image import Search
from gdbext.evidence.program import Program
from gdbext.isa import architecture
from gdbext.isa.instruction import Instruction
from gdbext.render.json import to_dict

__all__ = ["Decoded", "GdbextError", "Instruction", "Report", "Verdict", "decode", "explain", "to_dict"]

Path = str | os.PathLike[str]


def explain(
    path: Path,
    *,
    cpu: str | Cpu | None = None,
    gpu: str | None = None,
    exe: Path | None = None,
    sysroot: Path | None = None,
) -> Report:
    """Explain the crash in a core dump or a GPU dump. The options are those of `gdbext explain`."""
    if exe is not None:
        ElfFile(os.fspath(exe))
    if sysroot is not None and not os.path.isdir(sysroot):
        raise UsageError(f"the sysroot {sysroot} is not a folder", "Give the root of the other machine's files.")
    if is_gpu_dump(os.fspath(path)):
        return _diagnose(crash_from_dump(os.fspath(path)))
    target = CoreTarget(CoreFile(ElfFile(os.fspath(path))), os.fspath(path))
    search = Search(None if exe is None else os.fspath(exe), None if sysroot is None else os.fspath(sysroot))
    cuda = CudaRequest(gpu=str(parse_gpu(gpu)) if gpu else None)
    return _diagnose(Collector(Program(target, search), _cpu(cpu, target.machine.name), cuda).crash())


def decode(data: bytes | str, arch: str = "x86_64", *, cpu: str | Cpu | None = None) -> Decoded:
    """What the first instruction in `data` needs. A string is read as hex."""
    code = parse_hex(data) if isinstance(data, str) else bytes(data)
    if not code:
        raise InputError("there are no bytes to decode", "Give at least one.")
    return judge(architecture(arch).decode(code), arch, _cpu(cpu, arch))


def _cpu(cpu: str | Cpu | None, arch: str) -> Cpu | None:
    return resolve_cpu(cpu, arch) if isinstance(cpu, str) else cpu
