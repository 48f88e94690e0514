"""A line of x86 assembly, taken apart: AT&T's syntax, Intel's or Go's."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gdbext.isa.x86.registers import REGISTERS

__all__ = ["ParsedOperand", "Statement", "parse_statement"]


class ParsedOperand(NamedTuple):
    kind: str
    """`r` a general register, `c` cl, `m` memory, `i` a constant or a target; or a register: `x`, `y`, `z`, `k`,
    `t` (tile), `q` (MMX), `f` (x87), `s` (segment), `b` (bound), `d` (control or debug)."""
    registers: tuple[str, ...] = ()
    """The register that it is, or those of its address."""
    size: int | None = None
    """In bytes, of memory."""


@dataclass(frozen=True, slots=True)
class Statement:
    prefixes: frozenset[str]
    name: str
    operands: tuple[ParsedOperand, ...]
    """In Intel's order."""
    marks: frozenset[str]
    """What stands in braces, or means the same: `evex`, `nf`, `k1`, `z`, `1to8`, `rn-sae`."""
    is_go: bool

    @property
    def registers(self) -> list[str]:
        return [name for operand in self.operands for name in operand.registers]


LONGEST_LINE = 400
WORDS = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")
KINDS = {
    **{name: "q" if name[0] == "m" else name[0] for name in REGISTERS},
    **{width + name: "r" for name in WORDS for width in ("", "e", "r")},
    **dict.fromkeys(["al", "bl", "dl", "ah", "bh", "ch", "dh", "sil", "dil", "bpl", "spl"], "r"),
    **{f"r{number}{width}": "r" for number in range(8, 32) for width in ("", "d", "w", "b", "l")},
    **{f"{family}{number}": "d" for family in ("cr", "dr", "db") for number in range(16)},
    **{name: "f" for number in range(8) for name in ("st", f"st{number}", f"st({number})")},
    **{f"bnd{number}": "b" for number in range(4)},
    **dict.fromkeys(["cs", "ds", "es", "fs", "gs", "ss"], "s"),
    "cl": "c",
}
IN_ADDRESSES = frozenset({"rip", "eip", "riz", "eiz"})
GO_REGISTERS = {
    **{f"{family}{number}": f"{family}mm{number}" for family in "xyz" for number in range(32)},
    **{f"{go}{number}": f"{family}{number}" for go, family in (("m", "mm"), ("f", "st")) for number in range(8)},
    **{f"{name}b": f"{name}l" for name in WORDS[4:]},
}
GO_PSEUDO_REGISTERS = frozenset({"sb", "fp", "ip", "pc", "tls"})
GO_MARKS = {"bcst": "bcst", "z": "z", "sae": "sae", **{f"r{mode}_sae": f"r{mode}-sae" for mode in "nduz"}}
SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "oword": 16, "ymmword": 32, "zmmword": 64}

PREFIX = re.compile(
    r"(lock|rep(?:n?[ez]?)|xacquire|xrelease|bnd|notrack|(?:data|addr)(?:16|32)|[c-gs]s|rex(?:64|\.[wrxb]+)?"
    r"|\{(?:evex|vex[23]?|nf|rex2?(?: 0x\w+)?|disp(?:8|16|32)|load|store)\})(?:[\s;]+|(?<=\}))(?=[a-z{])"
)
NAME = re.compile(r"([a-z][a-z0-9_]*(?:-[a-z]{3})?)((?:\.[a-z_]+)*)(?:,p[nt])?(?:\(\w+ only\))?(?:\s+|$)")
MARK = re.compile(r",?\s*\{%?(k[0-7]|z|1to\d+|(?:r[nduz]e?-)?sae|dfv=[a-z, ]*)\}")
NUMBER = r"[-+]?(?:0x[0-9a-f]+|\d[0-9a-f]*h?)"
SEGMENT = r"(?:%?[c-gs]s:\s?)"
POINTER = r"(?:(?P<size>[a-z]*word|t?byte)\s+(?:(?P<how>ptr|bcst)\s*)?|ptr\s+)"
SYMBOL = r"[a-z_.][\w.@$/·]*"
OPERAND = re.compile(
    rf"""\*?(?:
      (?P<register>%?st\(\d\))
    | {POINTER}?{SEGMENT}?(?:{NUMBER}|{SYMBOL}(?:{NUMBER})?)?\[(?P<intel>[\w\s.@$:*+-]+)\]
    | \$?{SEGMENT}?(?:[a-z_.][^\s,]*?)?(?:{NUMBER})?(?P<att>(?:\([%\w\s,*]+\)){{1,2}})(?![.\w])
    | (?P<absolute>(?:(?:[a-z]*word|t?byte)\s+(?:ptr|bcst)\s+)?{SEGMENT}{NUMBER})
    | (?P<constant>\$(?:{NUMBER}|{SYMBOL})|{NUMBER}:{NUMBER}|{SYMBOL}@plt|\.{NUMBER})
    | (?P<number>{NUMBER}(?!\w))
    | (?P<word>%?[a-z_][\w.@+:]*)(?P<labelled>(?=\s+<))?
    )""",
    re.VERBOSE,
)
COMMA = re.compile(r"\s*,\s*")
# A symbol, a comment, or the values that pwndbg shows to the right.
TRAILER = re.compile(r"\s*(?:$|[<#;]|//)|\s\s|\t|\s.*=>|\s\(")
BRANCH = re.compile("j|l?call|ljmp|loop|xbegin")
FOREIGN_REGISTER = re.compile(r"[a-z]\d+")


def parse_statement(text: str) -> Statement | None:
    text = text.strip()[:LONGEST_LINE]
    line, prefixes = text.lower(), set()
    while prefix := PREFIX.match(line):
        prefixes.add(prefix[1])
        line = line[prefix.end() :]
    if not (name := NAME.match(line)):
        return None
    rest = line[name.end() :]
    go = text[-len(line) :][: name.end()].isupper() and not re.search(r"[%\[]|\bptr\b|\b[xyz]?mm\d", rest)
    suffixes = name[2].split(".")[1:]
    if suffixes and not (go and all(suffix in GO_MARKS for suffix in suffixes)):
        return None
    marks = {prefix.strip("{}").split()[0] for prefix in prefixes if prefix[0] == "{"}
    marks.update(MARK.findall(rest), map(GO_MARKS.__getitem__, suffixes), re.findall(r"\bbcst\b", rest))
    rest = MARK.sub("", rest).lstrip(", \t")
    att = go or bool(re.match(r"[^<#;]*[%$]", rest))
    operands = _operands(rest, att, go, bool(BRANCH.match(name[1])))
    if operands is None:
        return None
    if go and name[1][0] == "v" and len(operands) > 2 and operands[-2].kind == "k":
        marks.update(operands.pop(-2).registers)
    return Statement(frozenset(prefixes), name[1], tuple(operands[::-1] if att else operands), frozenset(marks), go)


def _operands(text: str, att: bool, go: bool, branch: bool) -> list[ParsedOperand] | None:
    operands: list[ParsedOperand] = []
    # `#1` is a constant on Arm.
    if not text or re.match(r"[<;]|#\s", text):
        return operands
    while (found := OPERAND.match(text)) and (operand := _operand(found, att, go, branch)):
        operands.append(operand)
        text = text[found.end() :]
        if not (comma := COMMA.match(text)):
            return operands if TRAILER.match(text) else None
        text = text[comma.end() :]
    return None


def _operand(found: re.Match[str], att: bool, go: bool, branch: bool) -> ParsedOperand | None:
    if address := found["intel"] or found["att"]:
        return _memory(address, SIZES.get(found["size"]) if found["how"] != "bcst" else None, go)
    if found["absolute"]:
        return ParsedOperand("m", size=SIZES.get(found["absolute"].split()[0]) if "bcst" not in found[0] else None)
    if found["constant"] or found["number"]:
        return ParsedOperand("m" if found["number"] and att and not branch and not go else "i")
    word = found["register"] or found["word"]
    name = GO_REGISTERS.get(word, word) if go else word.lstrip("%")
    if name in KINDS:
        return ParsedOperand(KINDS[name], (name,))
    is_target = found["labelled"] is not None or re.fullmatch(r"(?=.*\d)[0-9a-f]{3,}", word)
    return ParsedOperand("i") if branch and is_target else None


def _memory(address: str, size: int | None, go: bool) -> ParsedOperand | None:
    words = re.findall(r"\b[a-z_]\w*", address)
    words = [GO_REGISTERS.get(word, word) for word in words if word not in GO_PSEUDO_REGISTERS] if go else words
    registers = tuple(word for word in words if word in KINDS or word in IN_ADDRESSES)
    symbols = [word for word in words if word not in registers]
    if address[0] == "(" and (symbols or not (go or "%" in address or address == "(,1)")):
        return None
    return None if any(map(FOREIGN_REGISTER.fullmatch, symbols)) else ParsedOperand("m", registers, size)
