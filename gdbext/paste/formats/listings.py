"""Disassembly and memory, as gdb, lldb and objdump list them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gdbext.paste.clues import HEX, Listed

__all__ = ["disassembly", "gdb_memory", "objdump"]

# Line breaks may be lost, so an instruction's end is found by its grammar: prefixes, mnemonic, operands with commas.
_PREFIXES = (
    r"(?:(?:lock|rep[a-z]{0,2}|data16|addr32|notrack|bnd|xacquire|xrelease|[c-gs]s|rex[.\w]{0,5}|\{\w+\})\s+){0,4}"
)
_PIECE = r"(?:\[[^\]\n]{0,80}\]|\([^)\n]{0,80}\)|[ ]?\{[^}\n]{0,80}\}|[!-'*+\--:@-Z^_a-z])"
_OPERAND = (
    rf"(?:(?i:[a-z]{{0,4}}(?:word|byte))\s+(?i:ptr|bcst)\s+|(?:lsl|lsr|asr|ror|mul|[su]xt[bhwx])\s+)?{_PIECE}{{1,80}}"
)
_NEXT_LINE = rf"(?!0x{HEX}\s*[<:]|{HEX}:|=>|->|\(gdb\)|\(lldb\)|End\s)"
_INSTRUCTION = (
    rf"(?P<text>\(bad\)|{_PREFIXES}[a-z.][\w.]{{0,30}}(?:[ \t]+{_NEXT_LINE}{_OPERAND}(?:,\s*{_OPERAND}){{0,7}}"
    rf"|[ \t]*\n[ \t]*(?=[%$]|[xyz]mm|[A-Z]+WORD){_OPERAND}(?:,\s*{_OPERAND}){{0,7}})?)"
)
# The encoding: bytes, or words on Arm and RISC-V. A halfword must have a digit, or the mnemonic `fadd` would match.
_RAW = r"(?P<raw>(?:(?:[0-9a-f]{2}|(?:0x)?[0-9a-f]{8}|(?=[a-f]{0,3}\d)[0-9a-f]{4})\s+){0,15})"
_SYMBOL = r"(?:<(?P<function>(?:(?! 0x)[^\n]){0,2000}?)(?:\+(?P<offset>\d{1,9}))?>)"
_LINE = re.compile(
    rf"(?P<arrow>(?:=>|->|\u25ba|(?<![\w>])[Bb]?[+-]?>)\s{{0,8}})?(?<!\w)(?<!at\s)(?<!by\s)0x(?P<address>{HEX})(?:\s+{_SYMBOL}(?::\s|\s{{2}}|(?<=\d>)\s)|:\s|(?(arrow)\s{{2}}|(?!)))"
    rf"\s*{_RAW}{_INSTRUCTION}"
)
_FUNCTION_HEADING = re.compile(r"Dump\s+of\s+assembler\s+code\s+for\s+function\s+(\S[^\n]{0,2000}?):\s")
_OBJDUMP_LINE = re.compile(
    rf"(?<![\w:.])(?P<address>[0-9a-f]{{1,16}}):\s+(?:(?=[0-9a-f]{{2}}){_RAW}|(?<=\t))(?:{_NEXT_LINE}{_INSTRUCTION})?"
    rf"|(?<!\w)(?P<start>[0-9a-f]{{8,16}})\s+<(?P<function>[^\n]{{1,2000}}?)>:"
)
_MEMORY_ROW = re.compile(
    rf"(?<!\w)0x({HEX})(?:\s+<(?:(?! 0x)[^\n]){{0,2000}}?>)?:"
    rf"((?:\s+0x(?:[0-9a-f]{{2}}){{1,8}}(?![0-9a-f]|\s*[<:])){{1,32}})"
)
_EXAMINES_PC = re.compile(r"x\s*/\d*[bhwgx]{1,2}\s+\$(?:pc|rip|eip)\s*$")
_EXAMINES_INSTRUCTION = re.compile(r"x\s*/\d*i\s+\$(?:pc|rip|eip)\s*$")
_COMMAND_CHARACTERS = 40


def disassembly(text: str) -> Iterator[Listed]:
    headings = [(found.start(), found[1]) for found in _FUNCTION_HEADING.finditer(text)]
    heading = None
    for found in _LINE.finditer(text):
        while headings and headings[0][0] < found.start():
            heading = headings.pop(0)[1]
        # Old versions of gdb print no `=>`, so the line right after `x/i $pc` also counts as marked.
        asked = _EXAMINES_INSTRUCTION.search(text, max(0, found.start() - _COMMAND_CHARACTERS), found.start())
        yield Listed(
            found.start(),
            "debugger",
            int(found["address"], 16),
            _bytes(found["raw"]),
            " ".join(found["text"].split()),
            bool(found["arrow"] or asked),
            found["function"] or heading,
            int(found["offset"] or 0) if found["function"] is not None else None,
        )


def objdump(text: str) -> Iterator[Listed]:
    function, start = None, 0
    pending: Listed | None = None
    for found in _OBJDUMP_LINE.finditer(text + "\n"):
        if found["start"]:
            function, start = found["function"], int(found["start"], 16)
            continue
        address, data = int(found["address"], 16), _bytes(found["raw"] or "")
        if found["text"] and (data or function):
            if pending:
                yield pending
            offset = address - start if function and address >= start else None
            pending = Listed(
                found.start(), "objdump", address, data, " ".join(found["text"].split()), False, function, offset
            )
        elif pending and pending.address is not None and address == pending.address + len(pending.data):
            # objdump continues a long instruction's bytes on the next line.
            pending = replace(pending, data=pending.data + data)
    if pending:
        yield pending


def gdb_memory(text: str) -> Iterator[Listed]:
    """Memory dumps such as `x/16xb $pc`. Rows at consecutive addresses become one clue."""
    run: Listed | None = None
    for found in _MEMORY_ROW.finditer(text):
        address, data = int(found[1], 16), _bytes(found[2])
        if run and run.address is not None and address == run.address + len(run.data):
            run = replace(run, data=run.data + data)
            continue
        if run:
            yield run
        at_pc = _EXAMINES_PC.search(text, max(0, found.start() - _COMMAND_CHARACTERS), found.start())
        run = Listed(found.start(), "memory", address, data, marked=bool(at_pc))
    if run:
        yield run


def _bytes(units: str) -> bytes:
    """Units longer than a byte are printed as little-endian numbers."""
    return b"".join(bytes.fromhex(unit.removeprefix("0x"))[::-1] for unit in units.split())
