"""signatures.tsv: the forms of each mnemonic, for instructions that are known only as text."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from gdbext.tables import read_table

__all__ = ["Signature", "signatures"]


class Signature(NamedTuple):
    space: str
    """`legacy`, `d3now`, `vex`, `xop`, `evex`, or `apx` for a form that only APX has."""
    operands: tuple[str, ...]
    """In Intel's order, the classes that each may be of. `Operand.kind` lists them."""
    flags: frozenset[str]
    """With those of x86-64's baseline."""
    access: str
    """Whether the first operand, if a vector, mask or tile register, is read (`r`) and written (`w`)."""
    sizes: tuple[str, ...]
    """The bytes of its memory operand and its broadcast (`1to8`), where only they may tell the vector's length."""


@cache
def signatures() -> dict[str, list[Signature]]:
    found = defaultdict(list)
    for row in read_table(__file__, "signatures.tsv"):
        flags = frozenset(_items(row["flags"], "+"))
        signature = Signature(row["space"], _items(row["operands"]), flags, row["access"], _items(row["sizes"]))
        for mnemonic in row["mnemonics"].split():
            found[mnemonic].append(signature)
    return dict(found)


def _items(cell: str, separator: str = ",") -> tuple[str, ...]:
    return tuple(cell.split(separator)) if cell else ()
