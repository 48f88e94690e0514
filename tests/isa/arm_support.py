"""The Debian cross toolchain as the truth about 32-bit Arm code."""

import re
from typing import NamedTuple

from tests.support import process
from tests.support.architectures import ARCHITECTURES

TOOLCHAIN = ARCHITECTURES["arm"]
EVERYTHING = ".syntax unified\n.arch armv8.6-a\n.fpu crypto-neon-fp-armv8\n" + "".join(
    f".arch_extension {name}\n" for name in ("crc", "fp16", "fp16fml", "dotprod", "i8mm")
)


class Line(NamedTuple):
    address: int
    data: bytes
    text: str


def listing(path, *options):
    printed = process.run(TOOLCHAIN.tool("objdump"), "-dwz", *options, path).check().stdout
    return [
        Line(int(at, 16), b"".join(bytes.fromhex(unit)[::-1] for unit in units.split()), text)
        for at, units, text in re.findall(r"(?m)^ *(\w+):\t([0-9a-f ]+)\t(.*)", printed)
    ]


def assemble(folder, state, *lines, prelude=EVERYTHING):
    source = "\n".join([prelude, f".{state}", *lines, ""])
    process.run(TOOLCHAIN.tool("as"), "-o", folder / "code.o", input=source).check()
    return listing(folder / "code.o")


def code(lines):
    return b"".join(line.data for line in lines)
