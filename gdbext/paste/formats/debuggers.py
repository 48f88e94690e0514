"""Where a process stopped, as gdb, lldb, coredumpctl and valgrind print it."""

import re
import signal
from collections.abc import Iterator

from gdbext.paste.clues import HEX, Clue, Listed, Remark, Stop, TopFrame

__all__ = ["continued", "coredumpctl", "gdb_frames", "lldb", "loading", "valgrind"]

_FRAME_CHARACTERS = 4000
# The first frame of a backtrace, the one below a handler, or the line after gdb's announcement of the signal.
_GDB_START = re.compile(
    r"(?P<handler><signal\s+handler\s+called>\s+#\d+\s+)|(?<!frame\s)#0\s+"
    r"|Illegal\s+instruction\.\s+(?:\[Switching\s[^\]]{0,100}\]\s+)?(?!#)"
    r"|(?<!\d\s)(?<!\d\s\s)(?<!\w)(?=0x[0-9a-f]{8,16}\s+in\s)"
)
_HEADING_CHARACTERS = 160
_THREAD_HEADING = re.compile(r"Thread\s+(\d+)\s+\([^#]*\):\s+$")
_CURRENT_THREAD = re.compile(
    r'Thread\s+(\d+)\s+(?:"[^"\n]{0,40}"\s+)?received\s+signal\s+SIGILL|Current\s+thread\s+is\s+(\d+)'
)
_CONTINUED = re.compile(r"\(gdb\)\s+c(?:ont(?:inue)?)?\s|\bContinuing\.")
_GDB_ADDRESS = re.compile(rf"0x({HEX})\s+in\s+")
_FRAME_END = re.compile(r"\s#\d+\s|\(gdb\)|\n\s*\n|\n\d+\t|\sProgram\s")
_GDB_WHERE = re.compile(r"\)\s+(?:from\s+(\S+)|at\s+(\S+):(\d{1,9})\b)")
_GDB_ARGUMENTS = re.compile(r"\s\((?:\)|\w+(?:@entry)?=|\.\.\.\))")

_LLDB_FRAME = re.compile(
    rf"frame\s+#0:\s+0x({HEX})(?:\s+([^\s`]{{1,200}})`(\S[^\n`]{{0,400}}?)"
    r"(?:\s+\+\s+(\d{1,9})|\s+at\s+(\S+?):(\d{1,9})|(?=\s*\n|\s+\S+`|\s+frame\s|\s+->|\s*$)))?"
)
_MACH_EXCEPTION = re.compile(r"EXC_BAD_INSTRUCTION\s+\(code=1,\s+subcode=0x([0-9a-f]{2,8})\)")

_SYSTEMD_FRAME = re.compile(rf"#(\d+)\s+0x({HEX})\s+(\S{{1,2000}})\s+\(([^\s()]{{1,200}})(?:\s+\+\s+0x({HEX})\))?")
_LOADER_FRAME = re.compile(rf"#\d+\s+(?:0x{HEX}\s+(?:in\s+)?)?(?:call_init|_dl_init)\w*[\s.]")
_SIGNAL_RETURN = ("__restore_rt", "__kernel_rt_sigreturn")

_VALGRIND_BYTES = re.compile(
    r"vex\s+(amd64|x86)->IR:\s+unhandled\s+instruction\s+bytes:((?:\s+0x[0-9A-F]{1,2}\b){1,16})"
)
_VALGRIND_WORD = re.compile(r"disInstr\((arm64|arm)\):\s+unhandled\s+instruction:?\s+0x([0-9A-F]{1,8})\b")
_VALGRIND_FRAME = re.compile(
    rf"(?:Unrecognised\s+instruction|Illegal\s+opcode)\s+at\s+address\s+0x{HEX}\.?\s+==\d+==\s+at\s+0x({HEX}):\s+"
    r"(.{1,400}?)\s+\((?:in\s+([^\s()]+)|([^\s():]+):(\d{1,9}))\)"
)
_VALGRIND_ARCHITECTURES = {"amd64": "x86_64", "x86": "i386", "arm64": "aarch64", "arm": "arm"}


def gdb_frames(text: str) -> Iterator[TopFrame]:
    current = _CURRENT_THREAD.search(text)
    for start in _GDB_START.finditer(text):
        # Skip the other threads of `thread apply all bt`. Unless gdb names the crashed one, assume 1, as in a core.
        thread = _THREAD_HEADING.search(text, max(0, start.start() - _HEADING_CHARACTERS), start.start())
        if thread and thread[1] != ((current[1] or current[2]) if current else "1"):
            continue
        frame = _FRAME_END.split(text[start.end() : start.end() + _FRAME_CHARACTERS], maxsplit=1)[0]
        address = _GDB_ADDRESS.match(frame)
        rest = frame[address.end() :] if address else frame
        arguments = _GDB_ARGUMENTS.search(rest)
        where = arguments and _GDB_WHERE.search(rest, arguments.start())
        name = rest[: arguments.start()] if arguments else rest
        # Without an address, only the full `name (args) at/from ...` shows that this is a frame and not prose.
        if not address and not (where and re.fullmatch(r"[\w:~]\S*(?:[<(].*)?", name)):
            continue
        name = " ".join(name.split()) if arguments and name.count("\n") <= 1 else _first_name(name)
        yield TopFrame(
            start.start(),
            "gdb",
            int(address[1], 16) if address else None,
            name if name and name != "??" else None,
            file=where[1] if where else None,
            source=(where[2], int(where[3])) if where and where[2] else None,
            below_handler=bool(start["handler"]),
        )


def continued(text: str) -> Iterator[Remark]:
    return (Remark(found.start(), "continued") for found in _CONTINUED.finditer(text))


def loading(text: str) -> Iterator[Remark]:
    if found := _LOADER_FRAME.search(text):
        yield Remark(found.start(), "loading")


def _first_name(text: str) -> str:
    found = re.match(r"[^\s(]+(?:\([^()\n]*\))?", text)
    return found[0] if found else ""


def lldb(text: str) -> Iterator[Clue]:
    for found in _LLDB_FRAME.finditer(text):
        source = (found[5], int(found[6])) if found[5] else None
        offset = int(found[4]) if found[4] else None
        yield TopFrame(found.start(), "lldb", int(found[1], 16), found[3], offset, found[2], source=source)
    # On Apple's CPUs the subcode of EXC_BAD_INSTRUCTION is the instruction's encoding.
    for found in _MACH_EXCEPTION.finditer(text):
        yield Listed(found.start(), "lldb", data=int(found[1], 16).to_bytes(4, "little"), marked=True, arch="aarch64")


def coredumpctl(text: str) -> Iterator[TopFrame]:
    after_handler = False
    for found in _SYSTEMD_FRAME.finditer(text):
        if (found[1] == "0" or after_handler) and found[3] != "in":
            yield TopFrame(
                found.start(),
                "coredumpctl",
                int(found[2], 16),
                None if found[3] == "n/a" else found[3],
                file=None if found[4] == "n/a" else found[4].rstrip(">"),
                file_address=int(found[5], 16) if found[5] else None,
                below_handler=after_handler,
            )
        after_handler = found[3] in _SIGNAL_RETURN


def valgrind(text: str) -> Iterator[Clue]:
    for found in _VALGRIND_BYTES.finditer(text):
        data = bytes(int(byte, 16) for byte in found[2].split())
        yield Listed(found.start(), "valgrind", data=data, marked=True, arch=_VALGRIND_ARCHITECTURES[found[1]])
        yield Remark(found.start(), "emulator", "valgrind")
    for found in _VALGRIND_WORD.finditer(text):
        data = int(found[2], 16).to_bytes(4, "little")
        yield Listed(found.start(), "valgrind", data=data, marked=True, arch=_VALGRIND_ARCHITECTURES[found[1]])
        yield Remark(found.start(), "emulator", "valgrind")
    for found in _VALGRIND_FRAME.finditer(text):
        name = None if found[2] == "???" else found[2]
        source = (found[4], int(found[5])) if found[4] else None
        yield Stop(found.start(), signal.SIGILL)
        yield TopFrame(found.start(), "valgrind", int(found[1], 16), name, file=found[3], source=source)
        yield Remark(found.start(), "emulator", "valgrind")
