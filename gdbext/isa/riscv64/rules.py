"""What a mnemonic asks of the CPU."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from gdbext.isa.instruction import Kind
from gdbext.tables import read_table

__all__ = ["Rule", "parse_needs", "rule_of"]

_CUSTOM = "it is in a custom opcode space, read here as T-Head defines it"


@dataclass(frozen=True, slots=True)
class Rule:
    needs: frozenset[str] = frozenset()
    alternatives: tuple[frozenset[str], ...] = ()
    kind: Kind = Kind.ORDINARY
    runs_as: str | None = None
    remark: str | None = None


def parse_needs(cell: str) -> list[frozenset[str]]:
    """The sets of extensions in a table's cell, of which one is enough."""
    return [frozenset(names.split("+")) - {"-"} for names in cell.split("|")]


@lru_cache(maxsize=4096)
def rule_of(mnemonic: str) -> Rule | None:
    return next((rule for pattern, rule in _rules() if pattern.fullmatch(mnemonic)), None)


@cache
def _rules() -> list[tuple[re.Pattern[str], Rule]]:
    return [(re.compile(row["pattern"]), _rule(row)) for row in read_table(__file__, "mnemonics.tsv")]


def _rule(row: dict[str, str]) -> Rule:
    needs, *alternatives = parse_needs(row["needs"])
    if row["kind"] == "hint":
        return Rule(needs, runs_as="nop")
    kind = Kind(row["kind"] or "ordinary")
    remark = _CUSTOM if kind is Kind.GUESSED else row["remark"] or None
    return Rule(needs, tuple(alternatives), kind, remark=remark)
