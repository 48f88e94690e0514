"""The package's data files. A table is tab-separated, with `#` comments and one row of column names."""

import os
from itertools import zip_longest

__all__ = ["read_lines", "read_table"]


def read_table(module_file: str, name: str) -> list[dict[str, str]]:
    """Each row by column name. Cells that a row leaves off are empty."""
    header, *rows = (line.split("\t") for line in read_lines(module_file, name))
    return [dict(zip_longest(header, row, fillvalue="")) for row in rows]


def read_lines(module_file: str, name: str) -> list[str]:
    """Of the file `name` in a module's folder, without comments and empty lines."""
    with open(os.path.join(os.path.dirname(module_file), name), encoding="utf-8") as file:
        return [line for line in file.read().splitlines() if line and not line.startswith("#")]
