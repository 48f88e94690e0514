"""A progress bar on stderr, if that is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

__all__ = ["with_progress"]

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = (TextColumn(description), BarColumn(), MofNCompleteColumn())
    # Without a thread to refresh it, so that forking workers is safe.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        for done, item in enumerate(items, 1):
            bar.update(task, advance=1, refresh=done % max(1, total // 200) == 0)
            yield item
