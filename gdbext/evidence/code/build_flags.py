"""Parses a recorded command line for the compiler's name and the options that affect the instruction set or traps."""

import re
from itertools import takewhile

__all__ = ["compiler_in", "flags_in", "is_native"]

_COMPILERS = (
    (r"rustc version (\d[\w.-]*)", "rustc"),
    (r"Intel\(R\) .*?Compiler.*? (\d+\.[\d.]+)", "Intel"),
    (r"\bflang(?:-new)? version (\d[\d.]*)", "flang"),
    (r"Swift version (\d[\d.]*)", "swiftc"),
    (r"clang version (\d[\d.]*)", "clang"),
    (r"^GNU AS (\d[\d.]*)", "as"),
    (r"^GNU Fortran\d* (\d[\d.]*)", "gfortran"),
    (r"^GNU [\w+-]+ (\d[\d.]*)", "gcc"),
    (r"^GCC: \(.*?\) (\d[\d.]*)", "gcc"),
    (r"^NASM (\d[\d.]*)", "nasm"),
    (r"^zig (\d[\w.+-]*)", "zig"),
)
# The options of gcc's "x86 Options" that enable instructions; most other -m options only tune or choose an ABI.
_FEATURE = (
    r"-m(s?sse[\d.a]*|(avx|amx|apx|xsave)[\w.-]*|3dnowa?|abm|adx|v?aes|bmi2?|cldemote|clflushopt|clwb|clzero|cmpccxadd"
    r"|crc32|cx16|enqcmd|f16c|fma4?|fsgsbase|gfni|hle|hreset|kl|lwp|lzcnt|mmx|movbe|movdir64b|movdiri|movrs|mwaitx?"
    r"|pclmul|pconfig|pku|popcnt|prefetchi|prefetchwt1|prfchw|ptwrite|raoint|rdpid|rdrnd|rdseed|rtm|sahf|serialize|sgx"
    r"|sha|sha512|shstk|sm3|sm4|tbm|tsxldtrk|uintr|usermsr|vpclmulqdq|waitpkg|wbnoinvd|widekl|xop)"
)
_CPU = r"(-march|-mcpu|-mfpu|(?:-C)?target-cpu|GOAMD64|GO386|GOARM|GOARM64|GORISCV64)=[\w.,+-]{1,200}"
_TRAP = r"-fsanitize(?![\w-]*list=)[\w=,-]{0,200}|-ftrapv|-funreachable-traps"


def compiler_in(text: str) -> str | None:
    """The compiler's name and version, such as `gcc 12.2.0`."""
    head = text[:200].partition(" -")[0]
    return next((f"{name} {found[1]}" for pattern, name in _COMPILERS if (found := re.search(pattern, head))), None)


def flags_in(text: str) -> tuple[str, ...]:
    """The CPU and trap options in effect: a later option overrides an earlier one."""
    words = text.split()
    spelled_out = _native_expansion(words)
    flags: dict[str, str] = {}
    for word in words[: spelled_out.start] + words[spelled_out.stop :]:
        if cpu := re.fullmatch(_CPU, word):
            flags[cpu[1]] = word
        elif re.fullmatch(_FEATURE, word) or re.fullmatch(_TRAP, word):
            flags[word] = word
        elif word.startswith(("-mno-", "-fno-")):
            flags.pop(word.replace("no-", "", 1), None)
    return tuple(flags.values())


def is_native(text: str) -> bool:
    words = text.split()
    return bool(_native_expansion(words)) or any(flag.endswith("=native") for flag in flags_in(text))


def _native_expansion(words: list[str]) -> range:
    """The indices of the -mX and -mno-X options, one per feature from -mmmx on, that gcc expands -march=native to."""
    for at, word in enumerate(words[:-1], 1):
        if word.startswith("-march=") and words[at] == "-mmmx":
            run = list(takewhile(lambda w: w.startswith("-m") and "=" not in w, words[at:]))
            if any(w.startswith("-mno-") for w in run) and len(run) > 20:
                return range(at, at + len(run))
    return range(0)
