"""The many ways of saying that a process got a signal."""

import re
import signal
from collections.abc import Iterator

from gdbext.evidence.targets.target import SIGNALS
from gdbext.paste.clues import HEX, Stop

__all__ = ["messages", "siginfo"]

# Where "Illegal instruction" reports no SIGILL: CUDA's "Warp Illegal Instruction" and "an illegal instruction was
# encountered", a `return "..."` in source code, and the Yes/No table that gdb's `handle` prints.
_NOT_A_LOOKALIKE = r"(?<![Ww]arp\s)(?<!an\s)(?<!return\s\")(?<!Yes\s)(?<!Yes\s\s)"
_STATED = re.compile(
    rf"{_NOT_A_LOOKALIKE}Illegal\s+instruction(?!\s+was\s+encountered)|illegal\s+hardware\s+instruction|EXC_BAD_INSTRUCTION"
    r"|(?:signal:?|by|with|[Cc]aught|[Rr]eceived)\s+\(?SIGILL\b|\bSIGILL\s*(?::\s+illegal|\{|\(0x4\)|\(@)|\(SIGILL\)|<Signals\.SIGILL"
    r"|(?i:received|caught|by|with|fatal|got|on|to)\s+signal:?\s+4\b|[Ss]ignal:?\s+(?:\(4[.)]|4\s*[(,])"
    r"|Sanitizer:\s+ILL\b|EXCEPTION_ILLEGAL_INSTRUCTION|0x[cC]000001[dD]\b|\d\s+SIGILL\s+(?:present|missing|none)"
    r"|signal:\s+illegal\s+instruction|\(ILLEGAL\)|Exception:\s+Illegal"
    r"|(?:Error|[Ee]xit(?:ed)?(?:\s+with)?\s*(?:[Cc]ode|status)|Exited\s*\(|status=)[:=\s]{0,3}(?:132\b|-4\b|4/ILL)"
    # as shells say it in other languages
    r"|Instruction\s+non\s+permise|Ung\S{1,2}ltiger\s+Maschinenbefehl|Instrucci\S{1,2}n\s+ilegal|Istruzione\s+non\s+consentita"
    r"|Instru\S{2,4}o\s+ilegal|非法指令|不正な命令|Недопустимая\s+инструкция"
)
_MENTIONED = re.compile(
    r"\bSIGILL\b|(?<!warp\s)(?<!cudaError)\billegal\s+instruction(?!\s+(?:was\s+encountered|encoding|parameter))", re.I
)
_OTHERS = re.compile(
    r"(?:signal:?|by)\s+(?:\d+,?\s+)?\(?(SIG(?:SEGV|ABRT|BUS|FPE|TRAP|SYS))\b|\b(SIG(?:SEGV|ABRT|BUS|FPE))(?::|\s+\(0x)"
    r"|(Segmentation\s+fault|segfault\s+at|EXC_BAD_ACCESS|general\s+protection)|(Aborted\s+\(core|\(Aborted\)|\(ABRT\))"
)
# Breakpoints and kernel warnings. They count as SIGTRAP stops, so that a frame or a `Code:` line that follows one is
# not taken for the SIGILL's.
_PAUSES = re.compile(
    r"[Bb]reakpoint\s+[\d.]+,\s|WARNING:\s+CPU:|blocked\s+for\s+more\s+than|soft\s+lockup|detected\s+stall"
)
_KERNEL_FAULTS = re.compile(r"BUG:\s+(?:kernel\s+NULL|unable\s+to\s+handle)|Unable\s+to\s+handle\s+kernel")
_SIGINFO = re.compile(r"si_signo(?:=|:\s+4\s+\()SIGILL\)?,\s+si_code(?:=|:\s+-?\d+\s+\()(\w+)\)?,([^}\n]{0,200})")
_CODES = {"SI_USER": 0, "SI_QUEUE": -1, "SI_TKILL": -6, "ILL_ILLOPC": 1, "ILL_ILLOPN": 2}


def messages(text: str) -> Iterator[Stop]:
    yield from (Stop(found.start(), signal.SIGILL) for found in _STATED.finditer(text))
    if found := _MENTIONED.search(text):
        yield Stop(found.start(), signal.SIGILL, mentioned=True)
    yield from (Stop(found.start(), signal.SIGTRAP) for found in _PAUSES.finditer(text))
    yield from (Stop(found.start(), signal.SIGSEGV) for found in _KERNEL_FAULTS.finditer(text))
    for found in _OTHERS.finditer(text):
        name = found[1] or found[2] or ("SIGSEGV" if found[3] else "SIGABRT")
        yield Stop(found.start(), SIGNALS[name])


def siginfo(text: str) -> Iterator[Stop]:
    """A SIGILL's siginfo, as strace and Java print it."""
    for found in _SIGINFO.finditer(text):
        address = re.search(rf"si_addr[=:]\s*0x({HEX})", found[2])
        sender = re.search(r"si_pid[=:]\s*(\d{1,9})", found[2])
        yield Stop(
            found.start(),
            signal.SIGILL,
            _CODES.get(found[1]),
            int(address[1], 16) if address else None,
            int(sender[1]) if sender else None,
        )
