"""An index that is built only as far as searches have needed it."""

from collections.abc import Iterator
from itertools import count
from typing import Generic, TypeVar

__all__ = ["Replay"]

_Item = TypeVar("_Item")


class Replay(Generic[_Item]):
    """Each iteration starts at the first item, and `items` is read once. Damage, a `ValueError`, ends the items."""

    def __init__(self, items: Iterator[_Item]) -> None:
        self._rest = items
        self._seen: list[_Item] = []

    def __iter__(self) -> Iterator[_Item]:
        for index in count():
            if index == len(self._seen):
                try:
                    self._seen.append(next(self._rest))
                except (StopIteration, ValueError):
                    return
            yield self._seen[index]
