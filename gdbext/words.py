"""English that several layers write."""

from collections.abc import Iterable, Sequence

__all__ = ["counted", "first_of", "listed"]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = [*words] or [""]
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def first_of(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if names[1:] else "")
