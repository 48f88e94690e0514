"""The base of the dataclasses that every run loads."""

from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

__all__ = ["Record"]


class Record:
    """Use it with `@dataclass(frozen=True, repr=False, eq=False)`.

    `dataclass` would compile these three methods anew for each class, which takes a twentieth of a short run."""

    __slots__ = ()

    def __eq__(self: Any, other: object) -> bool:
        key = _compared(self.__class__)
        return bool(key(self) == key(other)) if type(other) is type(self) else NotImplemented

    def __hash__(self: Any) -> int:
        return hash(_compared(self.__class__)(self))

    def __repr__(self: Any) -> str:
        shown = (f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


@cache
def _compared(kind: Any) -> "attrgetter[Any]":
    return attrgetter(*(field.name for field in fields(kind) if field.compare))
