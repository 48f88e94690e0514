"""The package's data files: tab-separated, with `#` comments and one row of column names."""

from itertools import zip_longest
from pathlib import Path

__all__ = ["read_table"]


def read_table(path: Path) -> list[dict[str, str]]:
    """Each row by column name. Cells that a row leaves off are empty."""
    lines = path.read_text(encoding="utf-8").splitlines()
    header, *rows = (line.split("\t") for line in lines if line and not line.startswith("#"))
    return [dict(zip_longest(header, row, fillvalue="")) for row in rows]
