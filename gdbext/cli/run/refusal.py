"""Explains a program that glibc's loader refused for its x86-64 level. No signal is raised: it exits with 127.

The loader's message goes to the command's stderr, which gdbext does not read. So the loader is asked again for what it
compares: the levels of this CPU, and the files that it would load.
"""

import os
import re
import subprocess

from gdbext.cpu.lookup import host_cpu
from gdbext.cpu.model import Cpu
from gdbext.diagnose.explain import explain
from gdbext.diagnose.report import Report
from gdbext.elf.file import ElfFile
from gdbext.elf.headers import PT_INTERP
from gdbext.elf.properties import x86_levels_needed
from gdbext.errors import InputError
from gdbext.evidence.crash import Crash, Pasted
from gdbext.evidence.targets.target import Origin

__all__ = ["refusal_of"]

_LOADERS = ("ld-linux-x86-64.so.2", "ld-linux.so.2")
_TIMEOUT_SECONDS = 10


def refusal_of(program: str, cpu: Cpu | None) -> Report | None:
    """None unless the loader cannot have started the program. `cpu` is shown in place of this machine's."""
    try:
        elf = ElfFile(program)
        refused = _refused_file(elf)
    except (InputError, OSError, subprocess.TimeoutExpired):
        return None
    if refused is None:
        return None
    return explain(
        Crash(
            program, Origin.PROCESS, elf.header.machine.name, cpu=cpu or host_cpu(), pasted=Pasted(refused_file=refused)
        )
    )


def _refused_file(program: ElfFile) -> str | None:
    loader = next(
        (program.string_at(segment.offset) for segment in program.segments if segment.type == PT_INTERP), None
    )
    if not loader or os.path.basename(loader) not in _LOADERS:
        return None
    supported = re.search(r"^x86\.cpu_features\.isa_1=(0x\w+)$", _printed(loader, "--list-diagnostics"), re.MULTILINE)
    if supported is None:
        return None
    libraries = re.findall(r"^\t(?:.* => )?(.*/.*) \(0x\w+\)$", _printed(loader, "--list", program.path), re.MULTILINE)
    # The loader checks a file's dependencies before the file.
    files = (*reversed(libraries), program.path)
    return next((path for path in files if x86_levels_needed(ElfFile(path)) & ~int(supported[1], 16)), None)


def _printed(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    return os.fsdecode(done.stdout)
