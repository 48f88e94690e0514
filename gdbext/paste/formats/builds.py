"""What a paste shows of how the program was built, and for what."""

import re
from collections.abc import Iterator

from gdbext.paste.clues import Remark

__all__ = ["architecture", "compile_error", "compiler_flags", "loader_refusal", "self_check"]

_LEVEL_REFUSED = re.compile(r"CPU\s+does\s+not\s+support\s+(x86-64-v[234])")
_FILE_REFUSED = re.compile(r"(?<!\S)(\S{1,400}):\s+CPU\s+ISA\s+level\s+is\s+lower\s+than\s+required")
# What TensorFlow and NumPy print when their own check finds that the CPU lacks an extension.
_SELF_CHECK = re.compile(
    r"compiled\s+to\s+use\s+([\w.]{1,20})\s+instructions,\s+but\s+these\s+aren't\s+available"
    r"|but\s+your\s+machine\s+doesn't\s+support:\s+\(([\w ]{1,200})\)"
)
_FLAG = re.compile(r"(?<![\w-])(-m(?!no-)[a-z][\w.+=-]{1,60}|-C\s?target-cpu=[\w-]{1,40}|GOAMD64=v\d)")
_COMPILE_ERROR = re.compile(
    r":\d+(?::\d+)?:\s+(?:fatal\s+)?[Ee]rror:\s|\berror\[E\d{4}\]|undefined\s+reference\s+to|CMake\s+Error\s+at"
    r"|nvcc\s+fatal|ld\s+returned\s+1|\(\d+\):\s+error:?\s|Failed\s+building\s+wheel"
)
# Only forms that tools print, such as target triples: prose often names architectures other than the crash's.
_ARCHITECTURES = {
    "aarch64": r"aarch64-linux|linux[-_/](?:aarch64|arm64)|\baarch64\s+GNU/Linux|AARCH64|AArch64\b(?=\s*$)|ARM-64",
    "arm": r"arm-linux-gnueabi|linux[-_/]arm(?:v[67]l)?\b|\barmv[67]l\s+GNU/Linux",
    "riscv64": r"riscv64-linux|linux[-_/]riscv64|\briscv64\s+GNU/Linux",
    "mips": r"mips(?:64)?(?:el)?-linux",
    "ppc64": r"powerpc64(?:le)?-linux|\bppc64le\s+GNU/Linux",
    "s390x": r"s390x-linux",
    "loongarch64": r"loongarch64-linux",
    "x86_64": r"x86_64-linux|linux[-_/](?:x86[-_]64|amd64)|\bx86_64\s+GNU/Linux|AMD\s+x86-64|X86-64",
    "i386": r"i[36]86-linux|linux[-_/](?:i[36]86|386|x86)\b(?![-_]64)|\bi686\s+GNU/Linux|Intel\s+80386",
}


def loader_refusal(text: str) -> Iterator[Remark]:
    if found := _LEVEL_REFUSED.search(text):
        yield Remark(found.start(), "level-refused", found[1])
    if found := _FILE_REFUSED.search(text):
        yield Remark(found.start(), "file-refused", found[1])


def self_check(text: str) -> Iterator[Remark]:
    if found := _SELF_CHECK.search(text):
        yield Remark(found.start(), "self-check", found[1] or found[2])


def compiler_flags(text: str) -> Iterator[Remark]:
    return (Remark(found.start(), "flag", " ".join(found[1].rstrip(".").split())) for found in _FLAG.finditer(text))


def compile_error(text: str) -> Iterator[Remark]:
    if found := _COMPILE_ERROR.search(text):
        start = max(found.start() - 200, text.rfind("\n", 0, found.start()) + 1)
        place = re.split(r"[\s/]", text[start : found.start()])[-1]
        yield Remark(
            found.start(), "compile-error", place + text[found.start() : found.start() + 160].partition("\n")[0]
        )


def architecture(text: str) -> Iterator[Remark]:
    for arch, pattern in _ARCHITECTURES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            yield Remark(found.start(), "arch-hint", arch)
