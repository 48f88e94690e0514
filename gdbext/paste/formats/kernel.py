"""What Linux logs about a fault."""

import re
import signal
from collections.abc import Iterator

from gdbext.paste.clues import HEX, Clue, Listed, Remark, Stop, TopFrame

__all__ = ["code_lines", "riscv", "s390", "x86_traps"]

# print_vma_addr: NAME[OFFSET,START+SIZE], or before Linux 6.10 NAME[START+SIZE]
_IN_FILE = (
    r"(?:\s+(?:\[[^\]]{0,40}\]\s+)?in\s+(?P<file>[^\[\n]{1,255})"
    rf"\[(?:(?P<offset>{HEX}),)?(?P<start>{HEX})\+(?P<size>{HEX})\])?"
)
_X86_TRAP = re.compile(rf"trap\s+invalid\s+opcode\s+r?ip:(?P<pc>{HEX})\s+r?sp:(?P<sp>{HEX})\s+error:\d+{_IN_FILE}")
_OOPS = re.compile(r"invalid\s+opcode:\s+0000\s+\[#\d+\]|Oops\s+-\s+[Uu]ndefined\s+instruction")
_OOPS_PLACE = re.compile(rf"\b(?:[RE]IP:\s+(?:\w{{4}}:)?|pc\s+:\s+)([\w.]+)\+0x({HEX})/0x{HEX}(?:\s+\[([\w-]+)\])?")
_X86_CODE = re.compile(r"Code:(?:\s+[0-9a-f]{2}){0,64}\s+<([0-9a-f]{2})>((?:\s+[0-9a-f]{2}\b){0,32})")
_WORD_CODE = re.compile(r"Code:(?:\s+[0-9a-f]{8}){0,8}\s+\(([0-9a-f]{8})\)")
_ARM_UNDEFINED = re.compile(rf"undefined\s+instruction:\s+pc=({HEX})")
_RISCV = re.compile(
    rf"unhandled\s+signal\s+(?P<signal>\d+)\s+code\s+0x(?P<code>{HEX})\s+at\s+0x(?P<pc>{HEX}){_IN_FILE}"
)
# After an illegal instruction, which is cause 2, stval (logged as badaddr) holds its encoding or zero.
_RISCV_BITS = re.compile(r"badaddr:\s+0{0,8}([0-9a-f]{8})\s+cause:\s+0{0,15}2\b")
_S390 = re.compile(rf"User\s+process\s+fault:\s+interruption\s+code\s+0001\s+ilc:\d{_IN_FILE}")
# `#` or `*` marks the faulting instruction. `>` marks the PSW's address, which is already past it.
_S390_CODE = re.compile(r"[#*]([0-9a-f]{16}):\s+([0-9a-f]{4,12})\s+([a-z]\w*(?:[ \t]+[%\d]\S*)?)")


def x86_traps(text: str) -> Iterator[Clue]:
    for found in _X86_TRAP.finditer(text):
        yield Stop(found.start(), signal.SIGILL, 2, int(found["pc"], 16))
        yield _place(found, int(found["pc"], 16))
        yield Remark(found.start(), "arch", "i386" if len(found["sp"]) == 8 else "x86_64")
    if oops := _OOPS.search(text):
        yield Stop(oops.start(), signal.SIGILL)
        yield Remark(oops.start(), "in-kernel")
        if where := _OOPS_PLACE.search(text, oops.end()):
            module = f"{where[3]}.ko" if where[3] else "vmlinux"
            yield TopFrame(where.start(), "kernel", None, where[1], int(where[2], 16), module)


def code_lines(text: str) -> Iterator[Clue]:
    for found in _X86_CODE.finditer(text):
        yield Listed(
            found.start(), "kernel", data=bytes.fromhex(found[1] + "".join(found[2].split())), marked=True, arch="x86"
        )
    for found in _WORD_CODE.finditer(text):
        yield Listed(found.start(), "kernel", data=bytes.fromhex(found[1])[::-1], marked=True, arch="word")
    for found in _ARM_UNDEFINED.finditer(text):
        yield Stop(found.start(), signal.SIGILL, 1, int(found[1], 16))
        yield Remark(found.start(), "arch", "aarch64" if len(found[1]) > 8 else "arm")


def riscv(text: str) -> Iterator[Clue]:
    for found in _RISCV.finditer(text):
        yield Stop(found.start(), int(found["signal"][:2]), int(found["code"], 16), int(found["pc"], 16))
        yield _place(found, int(found["pc"], 16))
        yield Remark(found.start(), "arch", "riscv64")
    for found in _RISCV_BITS.finditer(text):
        if int(found[1], 16):
            yield Listed(found.start(), "kernel", data=bytes.fromhex(found[1])[::-1], marked=True, arch="riscv64")


def s390(text: str) -> Iterator[Clue]:
    for found in _S390.finditer(text):
        code = _S390_CODE.search(text, found.end(), found.end() + 4096)
        yield Stop(found.start(), signal.SIGILL, 1)
        yield Remark(found.start(), "arch", "s390x")
        yield _place(found, int(code[1], 16) if code else None)
        if code and len(code[2]) % 2 == 0:
            instruction = " ".join(code[3].split())
            yield Listed(
                code.start(), "kernel", int(code[1], 16), bytes.fromhex(code[2]), instruction, True, arch="s390x"
            )


def _place(found: re.Match[str], address: int | None) -> TopFrame:
    """`offset` stays unset for the older NAME[START+SIZE]: the address minus START is not an offset in the file."""
    return TopFrame(
        found.start(),
        "kernel",
        address,
        file=found["file"],
        offset=int(found["offset"], 16) if found["offset"] else None,
        mapping=(int(found["start"], 16), int(found["size"], 16)) if found["file"] else None,
    )
