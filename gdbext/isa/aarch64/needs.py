"""What an instruction asks of the CPU and of the kernel."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from gdbext.isa.aarch64.syntax import form_of
from gdbext.isa.instruction import Kind
from gdbext.tables import read_table

__all__ = ["Ruling", "by_mask", "by_name", "by_shape"]

KINDS = {"trap": Kind.TRAP, "privileged": Kind.PRIVILEGED, "ordinary": Kind.ORDINARY, "nop": Kind.ORDINARY}
STREAMING = "SME can run it too, but only in streaming mode"
UNLISTED = "these operands are not in gdbext's table, so it may need another extension"
# Operands that only AArch64 has: RISC-V also writes s0, sp and x1, and 32-bit Arm s0, d0 and q0.
DISTINCTIVE = re.compile(r"\bw\b|\[,x|[vzp][./]")


class Ruling(NamedTuple):
    needs: frozenset[str] = frozenset()
    kind: Kind = Kind.ORDINARY
    runs_as: str | None = None
    remark: str | None = None
    exact: bool = True


def by_name(mnemonic: str, operands: str) -> Ruling | None:
    """For a hint or a system instruction, which the name of its register or operation settles."""
    for names, ruling in _system().get(mnemonic, ()):
        if not names or re.fullmatch(names, operands.split(", ")[-1 if mnemonic == "mrs" else 0]):
            return ruling
    return None


def by_shape(mnemonic: str, operands: str, *, certainly_ours: bool) -> Ruling | None:
    """For any other instruction. An unlisted form needs at least what the forms on the same registers all need."""
    mnemonic, shape = form_of(mnemonic, operands)
    forms = _forms().get(mnemonic, {})
    if shape in forms:
        return forms[shape]
    if not certainly_ours and not (forms and DISTINCTIVE.search(shape)):
        return None
    alike = [ruling.needs for other, ruling in forms.items() if _files(other) == _files(shape)]
    needs = frozenset.intersection(*alike) if alike else frozenset()
    if not needs and (files := _files(shape) - {"v"}):
        needs = frozenset({"sme" if files & {"za", "zt"} else "sve"})
    return Ruling(needs, remark=UNLISTED, exact=False)


def by_mask(word: int) -> frozenset[str] | None:
    """For an encoding that is newer than capstone."""
    return next((values[word & mask] for mask, values in _newer().items() if word & mask in values), None)


def _files(shape: str) -> set[str]:
    return set(re.findall(r"za|zt|z|p|v(?=\.)", shape))


@cache
def _system() -> dict[str, list[tuple[str, Ruling]]]:
    rules = defaultdict(list)
    for row in read_table(__file__, "system.tsv"):
        runs_as = "nop" if row["effect"] == "nop" else None
        ruling = Ruling(frozenset(row["needs"].split()), KINDS[row["effect"]], runs_as, row["remark"] or None)
        for mnemonic in row["mnemonics"].split():
            rules[mnemonic].append((row["names"], ruling))
    return dict(rules)


@cache
def _forms() -> dict[str, dict[str, Ruling]]:
    forms: dict[str, dict[str, Ruling]] = {}
    for row in read_table(__file__, "forms.tsv"):
        ruling = Ruling(frozenset(row["needs"].split()), remark=STREAMING if row["streaming"] else None)
        forms.setdefault(row["mnemonic"], {}).update(dict.fromkeys(row["shapes"].split(), ruling))
    return forms


@cache
def _newer() -> dict[int, dict[int, frozenset[str]]]:
    masks: dict[int, dict[int, frozenset[str]]] = {}
    for row in read_table(__file__, "newer.tsv"):
        masks.setdefault(int(row["mask"], 16), {})[int(row["value"], 16)] = frozenset(row["needs"].split())
    return masks
