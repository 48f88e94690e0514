"""A function's vector usage as a document: in brief within a report, in full on its own."""

import re
from collections.abc import Iterator
from itertools import groupby

from gdbext.render.document import Block, Code, Document, Fields, Heading, Line, Marked, Row, Span, Steps, Table
from gdbext.render.phrases import in_plain_words, joined, marked, short_name
from gdbext.usage.function import Access, VectorUsage
from gdbext.words import counted

__all__ = ["usage_document", "usage_in_brief"]

_LISTED_IN_BRIEF = 4
_GROUP_BYTES, _ROW_BYTES = 8, 32
_BOUNDS = {
    "symbol": "by its symbol",
    "unwind-table": "by the unwind table",
    "window": "a window from this address on; the function's bounds are not known",
}


def usage_in_brief(usage: VectorUsage, arch: str) -> Iterator[Block]:
    if not usage.registers and not usage.extensions:
        return
    yield _heading(usage)
    rows = [("registers", _registers_in_brief(usage))] if usage.registers else []
    yield Fields([*rows, *_extensions(usage, arch)])


def usage_document(usage: VectorUsage) -> Document:
    blocks: list[Block] = [_heading(usage)]
    span = Code(f"{usage.start:#x}-{usage.end:#x}")
    blocks.append(Fields([("bounds", [span, f", {_BOUNDS[usage.bounds]}"]), *_extensions(usage), *_faults(usage)]))
    if usage.registers:
        header = ["register", "reads", "writes", *(["value, high bytes first"] if usage.values is not None else [])]
        blocks += [Heading(["Registers"]), Table(list(_register_rows(usage)), header)]
    if usage.warnings:
        blocks += [Heading(["Notes"]), Steps(usage.warnings, numbered=False)]
    return blocks


def _heading(usage: VectorUsage) -> Heading:
    if usage.bounds == "window":
        name: Line = ["the code from ", Code(hex(usage.start)), " on"]
    else:
        name = [short_name(usage.function)] if usage.function else ["the function at ", Code(hex(usage.start))]
    if usage.on_gpu:
        return Heading(["Registers in ", *name, f": {counted(usage.instructions, 'instruction')}"])
    widest = f"{usage.widest_bits} bits at the widest" if usage.widest_bits else "no vector data"
    # RISC-V's v registers have no fixed width either, and so count for no bits.
    if any(re.fullmatch(r"z\d+|za" if usage.widest_bits else r"[zv]\d+|za", name) for name in usage.registers):
        widest = "as wide as the CPU's vectors"
    return Heading(["Vector registers in ", *name, f": {counted(usage.instructions, 'instruction')}, {widest}"])


def _extensions(usage: VectorUsage, arch: str = "") -> list[Row]:
    spans = [marked(name, usage, f"{in_plain_words(arch, name)} {count}") for name, count in usage.extensions.items()]
    return [] if usage.on_gpu else [("extensions", joined(spans) or ["none beyond the baseline"])]


def _faults(usage: VectorUsage) -> Iterator[Row]:
    if usage.missing is None and usage.extensions:
        yield "would fault", ["not known: name a CPU with --cpu"]
    for index, place in enumerate(usage.would_fault):
        where = Code(f"{place.address:#x} <+{place.address - usage.start}>")
        text = Code(place.text) if place.text else "(no decoder knows it)"
        yield "" if index else "would fault", [where, "  ", text, "  ", Marked(", ".join(place.missing), "bad")]
    if more := usage.faulting - len(usage.would_fault):
        yield "", [f"and {more:,} more"]


def _registers_in_brief(usage: VectorUsage) -> Line:
    if len(usage.registers) <= _LISTED_IN_BRIEF:
        return joined((f"{name} {_access(access)}" for name, access in usage.registers.items()), "; ")
    banks = []
    for bank, members in groupby(usage.registers, key=lambda name: re.sub(r"\d+$", "", name)):
        names = list(members)
        total = Access(*map(sum, zip(*(usage.registers[name] for name in names), strict=True)))
        banks.append(f"{names[0] if len(names) == 1 else f'{len(names)} {bank}'} {_access(total)}")
    return joined(banks, "; ")


def _access(access: Access) -> str:
    return ", ".join(f"{verb} {n:,}" for verb, n in (("read", access.reads), ("written", access.writes)) if n)


def _register_rows(usage: VectorUsage) -> Iterator[list[Span]]:
    for name, access in usage.registers.items():
        row: list[Span] = [name, str(access.reads), str(access.writes)]
        if usage.values is None:
            yield row
        elif data := usage.values.get(name):
            for start in range(0, len(data), _ROW_BYTES):
                yield [*row, Code(data[::-1][start : start + _ROW_BYTES].hex(" ", _GROUP_BYTES))]
                row = ["", "", ""]
        else:
            yield [*row, Marked("not available", "quiet")]
