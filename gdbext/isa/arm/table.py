"""The rows of rules.tsv, by mnemonic."""

import re
from dataclasses import dataclass

from gdbext.tables import read_table

__all__ = ["CORE_REGISTER", "RULES", "ArmRule"]

CORE_REGISTER = r"\b(?:r\d+|sp|lr|pc)\b"
CLASSES = {"SCALAR": r"\.f64| s\d", "SCALAR_HALF": r"\.f16.* s\d", "CORE_REGISTER": CORE_REGISTER}


@dataclass(frozen=True)
class ArmRule:
    when: re.Pattern[str]
    needs: frozenset[str]
    kind: str
    remark: str | None


def _read() -> dict[str, list[ArmRule]]:
    rules: dict[str, list[ArmRule]] = {}
    for row in read_table(__file__, "rules.tsv"):
        when = re.compile(CLASSES.get(row["when"], row["when"]))
        rule = ArmRule(when, frozenset(row["needs"].split()), row["kind"], row["remark"] or None)
        for mnemonic in row["mnemonics"].split():
            rules.setdefault(mnemonic, []).append(rule)
    return rules


RULES = _read()
