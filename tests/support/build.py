"""Compiling C into programs and libraries. Results are shared between tests: copy one before changing it."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.support import process
from tests.support.architectures import ARCHITECTURES
from tests.support.paths import EXAMPLES, PROGRAMS

_DEFAULT_FLAGS = ("-g", "-O1", "-Wl,--build-id")


@dataclass(frozen=True)
class Binary:
    path: Path
    arch: str

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def copy_to(self, directory):
        """A private copy, with the libraries beside it, that a test may replace, strip or delete."""
        shutil.copytree(self.path.parent, directory, dirs_exist_ok=True)
        return Binary(Path(directory) / self.path.name, self.arch)


class Builder:
    """`source` is a file name in tests/programs/ or examples/, or a path. `flags` follow `-g -O1`, and win."""

    def __init__(self, directory):
        self._directory = directory

    def program(self, source, arch="x86_64", *, flags=(), libraries=(), name=None, compiler=None):
        """`libraries` are copied beside the program, which finds them there."""
        source = _find(source)
        linking = ["-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed"] if libraries else []
        return self._compile(source, arch, name or source.stem, [*_loader(arch), *linking, *flags], libraries, compiler)

    def library(self, source, arch="x86_64", *, flags=(), name=None, compiler=None):
        source = _find(source)
        name = name or f"lib{source.stem}.so"
        return self._compile(source, arch, name, ["-shared", "-fPIC", f"-Wl,-soname,{name}", *flags], (), compiler)

    def source(self, text, name="program.c"):
        """A file for source text that a test makes up."""
        path = self._folder(text, name) / name
        path.write_text(text)
        return path

    def example(self):
        """examples/app.c with libfrob.so beside it, whose constructor runs `vmovdqu8 %ymm0,0x18(%rax)`."""
        return self.program("app.c", libraries=[self.library("frob.c")])

    def _compile(self, source, arch, name, flags, libraries, compiler):
        output = self._folder(source, source.read_bytes(), arch, name, flags, libraries, compiler) / name
        if not output.exists():
            target = ARCHITECTURES[arch]
            copies = [shutil.copy(library, output.parent) for library in libraries]
            command = [compiler or target.tool("gcc"), *_DEFAULT_FLAGS, *target.flags, source, *flags, *copies]
            process.run(*command, "-o", output).check()
        return Binary(output, arch)

    def _folder(self, *identity):
        folder = self._directory / hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        folder.mkdir(exist_ok=True)
        return folder


def _find(source):
    for folder in (PROGRAMS, EXAMPLES):
        if (folder / source).is_file():
            return folder / source
    raise FileNotFoundError(source)


def _loader(arch):
    """Name a cross compiler's loader and C library by their real paths, so that qemu and gdb need no sysroot."""
    target = ARCHITECTURES[arch]
    if target.sysroot is None:
        return []
    target.tool("gcc")
    lib = target.sysroot / "lib"
    return [f"-Wl,--dynamic-linker={min(lib.glob('ld-linux*.so.*'))}", f"-Wl,-rpath,{lib}"]
