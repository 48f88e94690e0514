"""Which architectures have a SASS opcode."""

from gdbext.tables import read_table

__all__ = ["architectures_with", "tried_architectures"]


def architectures_with(opcode: str) -> tuple[str, ...] | None:
    """Those for which the compiler is known to write it. None for an opcode that is not in the table."""
    rows = read_table(__file__, "opcodes.tsv")
    return next((tuple(row["architectures"].split()) for row in rows if row["opcode"] == opcode), None)


def tried_architectures() -> tuple[str, ...]:
    """Oldest first. Every kernel has an EXIT."""
    return architectures_with("EXIT") or ()
