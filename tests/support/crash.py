"""Crashing programs for real, for their cores. `program` is a Binary or a path; the core lands in `directory`."""

import os
import resource
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import gdb, process, tools
from tests.support.architectures import ARCHITECTURES

_KERNEL_DEFAULT_FILTER = 0x33  # core(5)
OBSERVERS = []
"""Each is called with every new core."""


@dataclass(frozen=True)
class Core:
    path: Path
    program: object

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__


def kernel_writes_cores():
    """Whether a crash leaves its core in the working directory, and not with a handler or somewhere else."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    return bool(pattern) and pattern[0] not in "|@" and "/" not in pattern and _hard_core_limit() != 0


def natively(program, directory, *, args=(), env=None, coredump_filter=_KERNEL_DEFAULT_FILTER):
    """The kernel's core, or gcore's on a host where the kernel leaves none."""
    if not kernel_writes_cores():
        return by_gcore(program, directory, args=args, env=env, coredump_filter=coredump_filter)
    created = _die([program, *args], directory, env, coredump_filter)
    assert len(created) == 1, f"expected one core, found {created}"
    return _made_core(created[0], program)


def by_kernel(program, directory, **options):
    """For what only the kernel's cores show, such as the state after a handler raised the signal again."""
    if not kernel_writes_cores():
        pytest.skip("this host's core_pattern or core limit leaves no core file")
    return natively(program, directory, **options)


def by_gcore(program, directory, *, args=(), env=None, coredump_filter=_KERNEL_DEFAULT_FILTER):
    """gdb's core of the program at the first signal that stops it."""
    path = _made(directory) / "core.gcore"
    line = gdb.command_line("run", f"gcore {path.name}", load=False)
    result = process.run(
        *line, "--args", program, *args, env=env, cwd=directory, preexec_fn=lambda: _allow_cores(coredump_filter)
    )
    assert path.exists(), result.output
    return _made_core(path, program)


def under_qemu(program, directory, *, cpu, args=(), env=None):
    """The guest's core from `qemu-ARCH -cpu CPU`: a real fault of that CPU, on any host."""
    if _hard_core_limit() == 0:
        tools.unavailable("the hard limit on core size is 0")
    # qemu may dump itself too. The filter keeps that core small, and does not apply to the guest's.
    created = _die([*qemu_command(program, cpu), program, *args], directory, env, coredump_filter=0)
    guest = [path for path in created if path.name.startswith("qemu_")]
    for path in set(created) - set(guest):
        path.unlink()
    assert len(guest) == 1, f"expected one guest core, found {guest}"
    return _made_core(guest[0], program)


def qemu_command(program, cpu):
    return [tools.require(ARCHITECTURES[getattr(program, "arch", "x86_64")].qemu), "-cpu", cpu]


def _made_core(path, program):
    core = Core(path, program)
    for observe in OBSERVERS:
        observe(core)
    return core


def _die(command, directory, env, coredump_filter):
    """Run a command that must end by a signal, and return the cores that it left."""
    directory = _made(directory)
    before = set(directory.iterdir())
    result = process.run(*command, env=env, cwd=directory, preexec_fn=lambda: _allow_cores(coredump_filter))
    assert result.status < 0, f"no crash, but exit status {result.status}:\n{result.output}"
    return [path for path in set(directory.iterdir()) - before if _is_elf(path)]


def _is_elf(path):
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _made(directory):
    os.makedirs(directory, exist_ok=True)
    return Path(directory)


def _hard_core_limit():
    return resource.getrlimit(resource.RLIMIT_CORE)[1]


def _allow_cores(coredump_filter):
    resource.setrlimit(resource.RLIMIT_CORE, (_hard_core_limit(), _hard_core_limit()))
    Path("/proc/self/coredump_filter").write_text(hex(coredump_filter))
