"""Real uses of each released command and flag, with their exit codes. Add rows, and never change one."""

import shlex
import shutil
from typing import NamedTuple

import pytest

from tests.support import cli, crash, cuda, gdb, gpu_dump, process, snippet

_KERNEL_LOG = """\
traps: app[4242] trap invalid opcode ip:7f3c5a601104 sp:7ffd1c2b7a58 error:0 in libfrob.so[7f3c5a601000+1000]
Code: 48 8b 05 d8 2e 00 00 c5 f9 ef c0 <62> f1 7f 28 7f 80 18 00 00 00 c5 f8 77 c3
"""
_CUDA_LOG = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
_WIDE, _NATIVE = (pytest.mark.wide,), (pytest.mark.native_x86,)


class Invocation(NamedTuple):
    command: str
    """For the shell; or after `(gdb)`, gdb's commands with `;` between them."""
    status: int
    saved_as: str | None = None
    """The name under which a release keeps the JSON that it printed."""
    marks: tuple = ()


INVOCATIONS = [
    Invocation("gdbext --version", 0),
    Invocation("gdbext --help", 0),
    Invocation("gdbext -h", 0),
    Invocation("gdbext help", 0),
    Invocation("gdbext", 2),
    Invocation("gdbext frobnicate", 2),
    Invocation("gdbext explain --json --backtrace core.app", 0, "core"),
    Invocation("gdbext explain --json --cpu zen4 --exe bin/app --sysroot / core.app", 0, "core-on-another-cpu"),
    Invocation("gdbext explain --json core.trap core.aarch64 core.lost", 0, "cores"),
    Invocation("gdbext explain --json kernel.log", 0, "text"),
    Invocation("gdbext explain --json --gpu sm_86 cuda.log", 0, "text-of-cuda"),
    Invocation("gdbext explain --json core.nvcudmp", 0, "gpu-dump", _WIDE),
    Invocation("gdbext explain --json segv.log", 1, "no-fault"),
    Invocation("gdbext explain --json absent", 2, "error"),
    Invocation("gdbext explain --each --markdown -j 2 -o out core.app segv.log", 0),
    Invocation("gdbext explain --jobs 1 --output out segv.log segv.log", 1),
    Invocation("gdbext explain core.app absent", 2),
    Invocation("gdbext scan --json --cpu broadwell --list AVX-512 bin", 1, "scan"),
    Invocation("gdbext scan --json --cpu skylake-avx512 --deps --each -j 1 bin/libfrob.so", 0, "scan-that-runs"),
    Invocation("gdbext scan --json --cpu x86-64 --gpu sm_75 libkernels.so", 1, "scan-for-a-gpu", _WIDE),
    Invocation("gdbext scan --markdown --cpu cortex-a53 --jobs 1 -o out bin/libfrob.so", 3),
    Invocation("gdbext scan --output out absent", 2),
    Invocation("gdbext decode --json c5edfed9 0f0b f30fbdc0", 0, "decode"),
    Invocation("gdbext decode --json --cpu sandybridge --syntax intel 62f17f287f8018000000", 0, "decode-for-a-cpu"),
    *(
        Invocation(f"gdbext decode --syntax att --arch {arch} 00000000", 0)
        for arch in ("x86_64", "x86-64", "amd64", "i386", "i686", "aarch64", "arm64", "arm", "thumb", "riscv64")
    ),
    Invocation("gdbext decode --markdown -o out c5edfed9", 0),
    Invocation("gdbext decode --output out xyz", 2),
    Invocation("gdbext run --gdb gdb --cpu host --gpu sm_80 --markdown -o out -- sh -c 'exit 7'", 7),
    Invocation("gdbext run --json --output /dev/stdout -- sh -c 'ulimit -c 0; kill -ILL $$'", 132, "run"),
    Invocation("gdbext run -- ./segv.log", 126),
    Invocation("gdbext run -- ./absent", 127),
    Invocation("gdbext run", 2),
    Invocation("gdbext install --gdb gdb", 0),
    Invocation("gdbext install --gdb ./absent", 1),
    Invocation("gdbext install --frobnicate", 2),
    Invocation("gdbext uninstall --gdb gdb", 0),
    Invocation("gdbext doctor --json --gdb ./absent", 1, "doctor"),
    Invocation("(gdb) core core.app; explain-sigill --json", 0, "core-in-gdb"),
    Invocation("(gdb) explain-sigill --cpu skylake-avx512 --markdown -o out frob_init", 1),
    Invocation("(gdb) set gdbext cpu nehalem; set gdbext auto-explain off; explain-sigill *frob_init+11", 0),
    Invocation("(gdb) explain-sigill --output out no_such_function", 2),
    Invocation("(gdb) core core.app; explain-cuda --gpu sm_80 --markdown -o out", 0),
    Invocation("(gdb) explain-cuda --json core.nvcudmp", 0, "gpu-dump-in-gdb", _WIDE),
    Invocation("(gdb) explain-cuda --output out absent", 2),
    Invocation("(gdb) vector-usage --json --cpu zen3 frob_init", 0, "vector-usage"),
    Invocation("(gdb) file avx512er; run; vector-usage --json --values", 0, "vector-usage-with-values", _NATIVE),
    Invocation("(gdb) vector-usage --markdown -o out frob_init", 0),
    Invocation("(gdb) vector-usage --output out no_such_function", 2),
    Invocation("(gdb) core core.app; isa-scan --json --list avx512bw frob", 1, "scan-in-gdb"),
    Invocation("(gdb) isa-scan --cpu skylake-avx512 --gpu sm_80 --each --markdown -o out", 0),
    Invocation("(gdb) isa-scan --output out --cpu frobnicate", 2),
    Invocation("(gdb) catch-cuda-error --launches 2 --by-name; catch-cuda-error off", 0),
    Invocation("(gdb) catch-cuda-error --launches many", 2),
]


def make_inputs(build, folder):
    shutil.copytree(build.example().path.parent, folder / "bin")
    shutil.copy(build.program("avx512er.c"), folder / "avx512er")
    atomic = snippet.program(build, ".arch armv8.1-a; ldadd w0, w1, [sp]", "aarch64")
    lost = atomic.copy_to(folder / "lost")
    for name, program, cpu in (
        ("core.app", folder / "bin" / "app", "Broadwell"),
        ("core.trap", snippet.program(build, "ud2"), "Haswell"),
        ("core.aarch64", atomic, "cortex-a53"),
        ("core.lost", lost, "cortex-a53"),
    ):
        crash.under_qemu(program, folder, cpu=cpu).path.rename(folder / name)
    lost.path.unlink()
    for name, text in (("kernel.log", _KERNEL_LOG), ("cuda.log", _CUDA_LOG), ("segv.log", "Segmentation fault\n")):
        (folder / name).write_text(text)


def make_gpu_inputs(folder):
    gpu_dump.Dump(gpu_dump.cubin(80)).write(folder / "core.nvcudmp")
    nvcc = [cuda.toolkit().tool("nvcc"), "-c", "-arch=sm_80", "-Xcompiler=-fPIC"]
    process.run(*nvcc, gpu_dump.SOURCE, "-o", "kernels.o", cwd=folder).check()
    process.run("gcc", "-shared", "kernels.o", "-o", "libkernels.so", cwd=folder).check()


def invoke(invocation, folder, home):
    program, _, rest = invocation.command.partition(" ")
    tools = gpu_dump.tools_on_path() if invocation.marks == _WIDE else {}
    options = {"cwd": folder, "env": {"HOME": home, "XDG_CONFIG_HOME": None, **tools}}
    if program == "gdbext":
        return cli.gdbext(*shlex.split(rest), **options)
    binary = "bin/app" if rest.startswith("core") else "bin/libfrob.so"
    return gdb.batch(*rest.split("; "), "quit $gdbext_status", program=binary, **options)
