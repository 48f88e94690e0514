"""Debian's kernels under qemu-system, for `wide` tests: cores as Linux writes them, on a chosen CPU and any host."""

import re
import shlex
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support import cache, process, tools
from tests.support.architectures import ARCHITECTURES
from tests.support.crash import Core


class _Board(NamedTuple):
    debian: str  # dpkg's name for the architecture
    machine: str
    console: str


_BOARDS = {"x86_64": _Board("amd64", "q35", "ttyS0"), "aarch64": _Board("arm64", "virt", "ttyAMA0")}
_DISK_BYTES = 1 << 28
_BOOT_TIMEOUT = 600

# The results leave as a tar archive on an NVMe disk, whose driver is built into the cloud kernels.
_INIT = """#!/busybox sh
/busybox mkdir -p /proc /dev /results
/busybox mount -t proc proc /proc
/busybox mount -t devtmpfs dev /dev
cd /results
ulimit -c unlimited
echo core > /proc/sys/kernel/core_pattern
/busybox cat /proc/cpuinfo > cpuinfo
job() {{
    number=$1; shift
    "$@"
    echo $? > $number.status
    [ -e core ] && /busybox mv core $number.core
}}
{jobs}
until [ -b /dev/nvme0n1 ]; do /busybox sleep 1; done
/busybox tar -cf /dev/nvme0n1 . && /busybox sync
/busybox reboot -f
"""


@dataclass(frozen=True)
class Ending:
    """How one command ended in the guest."""

    status: int  # as a shell gives it
    core: Core | None
    cpuinfo: Path


def run(arch, commands, directory, *, cpu, kernel_arguments=""):
    """Boots once and returns each command's Ending. A command is a Binary and its arguments.

    Every file has the same path in the guest as on the host, so the cores need no sysroot."""
    board, packages = _BOARDS[arch], _packages(arch)
    qemu = tools.require(f"qemu-system-{arch}")
    disk, console, results = directory / "disk", directory / "console", directory / "results"
    with disk.open("wb") as file:
        file.truncate(_DISK_BYTES)
    process.run(
        *(qemu, "-nodefaults", "-no-reboot", "-display", "none", "-serial", f"file:{console}"),
        *("-machine", board.machine, "-accel", "tcg", "-cpu", cpu, "-m", "512"),
        *("-drive", f"file={disk},format=raw,if=none,id=results", "-device", "nvme,drive=results,serial=results"),
        *("-kernel", max(packages.glob("boot/vmlinuz-*")), "-initrd", _initramfs(packages, commands, directory)),
        *("-append", f"console={board.console} quiet panic=-1 cryptomgr.notests {kernel_arguments}"),
        timeout=_BOOT_TIMEOUT,
    ).check()
    results.mkdir()
    with tarfile.open(disk) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (results / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    disk.unlink()
    assert (results / "cpuinfo").exists(), console.read_text(errors="replace")
    return [_ending(results, number, program) for number, (program, *_) in enumerate(commands)]


def musl_flags(arch):
    """gcc's flags to link statically against musl. Debian's musl-gcc serves the host's architecture only."""
    include, lib = (_packages(arch) / "usr" / part / f"{arch}-linux-musl" for part in ("include", "lib"))
    return ["-static", "-nostdinc", f"-isystem{include}", f"-B{lib}", f"-L{lib}"]


def _ending(results, number, program):
    core = results / f"{number}.core"
    status = int((results / f"{number}.status").read_text())
    return Ending(status, Core(core, program) if core.exists() else None, results / "cpuinfo")


def _initramfs(packages, commands, directory):
    root = directory / "root"
    for program in {program for program, *_ in commands}:
        for path in (*program.path.parent.iterdir(), *_c_library(program)):
            (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path.relative_to("/"))
    shutil.copy(next(packages.glob("**/bin/busybox")), root)
    jobs = (shlex.join(map(str, ["job", number, *command])) for number, command in enumerate(commands))
    (root / "init").write_text(_INIT.format(jobs="\n".join(jobs)))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = directory / "initramfs"
    process.run(tools.require("cpio"), "--create", "--format=newc", "-O", archive, cwd=root, input=names).check()
    return archive


def _c_library(program):
    """The loader and libc of a dynamically linked program."""
    target = ARCHITECTURES[program.arch]
    headers = process.run(target.tool("readelf"), "--program-headers", program, env={"LC_ALL": "C"}).check().stdout
    loader = re.search(r"interpreter: (.*)\]", headers)
    folder = target.sysroot / "lib" if target.sysroot else Path("/lib", target.triplet)
    return [Path(loader[1]), folder / "libc.so.6"] if loader else []


def _packages(arch):
    """The kernel, busybox and musl for `arch`, unpacked. They come from the host's apt sources, and need no root."""
    debian = _BOARDS[arch].debian

    def unpack(folder):
        state = folder / "apt"
        (state / "partial").mkdir(parents=True)
        settings = {
            "APT::Architecture": debian,
            "APT::Architectures": debian,
            "Dir::State::Lists": state,
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state,
        }

        def apt(program, *arguments):
            options = [f"--option={name}={value}" for name, value in settings.items()]
            environment = {**cache.REAL_HOME, "LC_ALL": "C"}
            command = [tools.require(program), *options, *arguments]
            return process.run(*command, cwd=state, env=environment, timeout=cache.INSTALL_TIMEOUT)

        update = apt("apt-get", "update")  # one unreachable source fails it, though the others may have all we need
        kernel = re.search(
            r"Depends: (linux-image\S+)", apt("apt-cache", "depends", f"linux-image-cloud-{debian}").stdout
        )
        if kernel is None:
            tools.unavailable(f"apt's sources do not offer Debian's kernel for {debian}:\n{update.output}")
        apt("apt-get", "download", kernel[1], "busybox-static", "musl-dev").check()
        for package in state.glob("*.deb"):
            process.run(tools.require("dpkg-deb"), "--extract", package, folder).check()
        for unused in (state, *folder.glob("**/lib/modules")):
            shutil.rmtree(unused)

    return cache.folder(f"guest-{debian}", is_current=lambda folder: any(folder.glob("boot/vmlinuz-*")), fill=unpack)
