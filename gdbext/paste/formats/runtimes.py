"""The crash reports of language run times and of other systems."""

import base64
import re
import signal
from collections.abc import Iterator

from gdbext.paste.clues import HEX, Clue, Listed, Remark, Stop, TopFrame

__all__ = ["android", "announced_traps", "go", "java", "julia", "macos"]

_GO_PC = re.compile(rf"SIGILL:\s+illegal\s+instruction\s+PC=0x({HEX})\s+m=\d+\s+sigcode=(\d{{1,20}})")
_GO_BYTES = re.compile(r"instruction\s+bytes:((?:\s+0x[0-9a-f]{1,2}\b){1,32})")
_GO_FRAME = re.compile(
    rf"\[running\]:\s+(\S{{1,400}})\([^()]{{0,400}}\)\s+(\S+):(\d{{1,9}})\s[^\n]{{0,120}}?pc=0x({HEX})"
)
_GO_REGISTERS = (
    ("aarch64", r"\br29\s+0x"),
    ("x86_64", r"\brip\s+0x"),
    ("i386", r"\beip\s+0x"),
    ("arm", r"\bcpsr\s+0x"),
)

_JAVA_PC = re.compile(rf"(?:SIGILL\s+\(0x4\)|ILLEGAL_INSTRUCTION\s+\(0xc000001d\))\s+at\s+pc=0x({HEX})")
_JAVA_FRAME = re.compile(
    rf"Problematic\s+frame:\s+#\s+[CV]\s+\[([^\s+]+)\+0x({HEX})\](?:[ ]+([^\s#][^\n#]{{0,400}}?)\+0x({HEX}))?"
)
_JAVA_COMPILED = re.compile(r"Problematic\s+frame:\s+#\s+[Jjv]\s")
_JAVA_ROW = re.compile(rf"0x({HEX}):((?:\s+(?:[0-9a-f]{{8}}|[0-9a-f]{{2}})\b){{4,32}})")
_JAVA_DUMP_CHARACTERS = 1 << 13

_JULIA = re.compile(
    rf"Invalid\s+(?:(ARM|Thumb)\s+)?instruction\s+at\s+0x({HEX}):\s+(?:0x([0-9a-f]{{8}})\b|((?:0x[0-9a-f]{{2}}\b,?\s*){{1,32}}))"
)
_JULIA_FRAME = re.compile(
    r"in\s+expression\s+starting\s+at\s+\S+\s+(\S{1,400})\s+at\s+(\S+?)(?::(\d{1,9})|\s+\(unknown\s+line\))"
)
_JULIA_TRAP = re.compile(rf"Unreachable\s+reached\s+at\s+0x{HEX}")

_ANDROID = re.compile(
    rf"signal\s+4\s+\(SIGILL\),\s+code\s+(-?\d+)\s+\([^)]{{0,60}}\),\s+fault\s+addr\s+(?:0x({HEX})|-+)(?:\s+\(\*pc=(?:0x)?([0-9a-f]{{1,8}})\))?"
)
_ANDROID_ABI = re.compile(r"ABI:\s+'(\w+)'")
_ANDROID_FRAME = re.compile(
    rf"#00\s+pc\s+({HEX})\s+(/\S+)(?:\s+\(offset\s+\w+\))?"
    r"(?:\s+\((?!BuildId|offset)(\S[^\n]{0,400}?)\+(\d{1,9})\))?"
)
_ABIS = {"arm64": "aarch64", "arm": "arm", "x86_64": "x86_64", "x86": "i386", "riscv64": "riscv64"}

_MACOS_STREAM = re.compile(
    r"instruction\s+stream:.{0,1200}?\[([0-9a-f]{2})\]((?:[ -]?[0-9a-f]{2}\b){0,15})(.{0,200})", re.S
)
_MACOS_NEXT_ROW = re.compile(r"<==\s+((?:[0-9a-f]{2}[ -]){15}[0-9a-f]{2})")
_MACOS_FRAME = re.compile(
    rf"Thread\s+\d+\s+Crashed:[^\n]{{0,200}}?\s0\s+(\S+)\s+0x({HEX})\s+(\S[^\n]{{0,400}}?)\s+\+\s+(\d{{1,9}})"
)
_MACOS_AT_PC = re.compile(r'"atPC"\s*:\s*"((?:[A-Za-z0-9+]|\\?/){20})')
_MACOS_CODES = re.compile(r"Exception\s+Codes:\s+0x0{15}1,\s+0x0{8}(?!0{8})([0-9a-f]{8})\b")

# What each run time prints just before it executes a trap instruction on purpose.
_ANNOUNCEMENTS = {
    "rust": r"panicked\s+while\s+(?:panicking|processing\s+panic)\.\s+aborting|thread\s+caused\s+non-unwinding\s+panic",
    "v8": r"#\s+Fatal\s+(?:error|process|javascript\s+OOM)\b[^\n]{0,200}\s+#|V8_Fatal"
    r"|FATAL:\S{1,200}\]\s+Check\s+failed",
    "swift": r"\.swift:\d+:\s+(?:Fatal\s+error|Precondition\s+failed)|Fatal\s+error:[^\n]{0,300}\.swift",
}


def go(text: str) -> Iterator[Clue]:
    for found in _GO_PC.finditer(text):
        pc, code = int(found[1], 16), int(found[2])
        yield Stop(found.start(), signal.SIGILL, code if code < 1 << 31 else -1, pc)
        if data := _GO_BYTES.search(text, found.end(), found.end() + 512):
            yield Listed(data.start(), "go", pc, bytes(int(byte, 16) for byte in data[1].split()), marked=True)
        frame = _GO_FRAME.search(text, found.end(), found.end() + 4096)
        if frame and int(frame[4], 16) == pc:
            yield TopFrame(frame.start(), "go", pc, frame[1], source=(frame[2], int(frame[3])))
    if _GO_PC.search(text):
        yield from (Remark(0, "arch", arch) for arch, register in _GO_REGISTERS if re.search(register, text))


def java(text: str) -> Iterator[Clue]:
    stop = _JAVA_PC.search(text)
    if stop is None:
        return
    pc = int(stop[1], 16)
    yield Stop(stop.start(), signal.SIGILL, address=pc)
    if frame := _JAVA_FRAME.search(text):
        offset = int(frame[4], 16) if frame[4] else None
        yield TopFrame(frame.start(), "java", pc, frame[3], offset, frame[1], file_address=int(frame[2], 16))
    elif _JAVA_COMPILED.search(text):
        yield Remark(stop.start(), "generated", "libjvm.so")
    start = text.find("Instructions:", stop.end())
    data = b""
    for row in _JAVA_ROW.finditer(text, start, start + _JAVA_DUMP_CHARACTERS) if start >= 0 else ():
        chunk = b"".join(bytes.fromhex(unit)[::-1] for unit in row[2].split())
        if 0 <= (within := pc + len(data) - int(row[1], 16)) < len(chunk):
            data += chunk[within:]
    if data:
        yield Listed(start, "java", pc, data, marked=True)


def julia(text: str) -> Iterator[Clue]:
    for found in _JULIA.finditer(text):
        pc = int(found[2], 16)
        yield Stop(found.start(), signal.SIGILL, address=pc)
        if found[3]:
            yield Listed(
                found.start(),
                "julia",
                pc,
                bytes.fromhex(found[3])[::-1],
                marked=True,
                arch="arm" if found[1] else "word",
            )
        else:
            yield Listed(
                found.start(),
                "julia",
                pc,
                bytes.fromhex("".join(re.findall(r"0x(..)", found[4]))),
                marked=True,
                arch="x86",
            )
        if frame := _JULIA_FRAME.search(text, found.end(), found.end() + 1024):
            source = (frame[2], int(frame[3])) if frame[3] else None
            yield TopFrame(frame.start(), "julia", pc, frame[1], file=None if source else frame[2], source=source)
    if found_trap := _JULIA_TRAP.search(text):
        yield Remark(found_trap.start(), "trap", "julia")


def android(text: str) -> Iterator[Clue]:
    abi = _ANDROID_ABI.search(text)
    if abi and abi[1] in _ABIS:
        yield Remark(abi.start(), "arch", _ABIS[abi[1]])
    for found in _ANDROID.finditer(text):
        pc = int(found[2], 16) if found[2] else None
        yield Stop(found.start(), signal.SIGILL, int(found[1][:4]), pc)
        if found[3]:
            yield Listed(
                found.start(), "android", pc, int(found[3], 16).to_bytes(4, "little"), marked=True, arch="word"
            )
    if frame := _ANDROID_FRAME.search(text):
        offset = int(frame[4]) if frame[4] else None
        yield TopFrame(frame.start(), "android", None, frame[3], offset, frame[2], file_address=int(frame[1], 16))


def macos(text: str) -> Iterator[Clue]:
    if found := _MACOS_STREAM.search(text):
        following = _MACOS_NEXT_ROW.search(found[3])
        digits = re.sub(r"[ -]", "", found[1] + found[2] + (following[1] if following else ""))
        yield Listed(found.start(), "macos", data=bytes.fromhex(digits), marked=True, arch="x86")
    if found := _MACOS_AT_PC.search(text):
        data = base64.b64decode(found[1].replace("\\", ""))
        yield Listed(found.start(), "macos", data=data, marked=True, arch="aarch64" if '"ARM-64"' in text else "x86")
    if "EXC_BAD_INSTRUCTION" in text and (found := _MACOS_CODES.search(text)):
        yield Listed(found.start(), "macos", data=bytes.fromhex(found[1])[::-1], marked=True, arch="aarch64")
    if found := _MACOS_FRAME.search(text):
        yield TopFrame(found.start(), "macos", int(found[2], 16), found[3], int(found[4]), found[1])


def announced_traps(text: str) -> Iterator[Remark]:
    for who, pattern in _ANNOUNCEMENTS.items():
        if found := re.search(pattern, text):
            yield Remark(found.start(), "trap", who)
