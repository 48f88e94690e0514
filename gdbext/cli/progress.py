"""Progress on a terminal: a bar on stderr in the shell, and one line in gdb."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from gdbext.cli.console import Console

__all__ = ["progress_bar", "progress_in_gdb", "with_progress"]

Item = TypeVar("Item")
ShowProgress = Callable[[int, int], None]
"""Takes how much is done, and of how much."""

_SECONDS_BETWEEN = 0.1
_BYTES_WORTH_A_BAR = 4 << 20


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    with progress_bar(description) as report:
        for done, item in enumerate(items, 1):
            if report:
                report(done, total)
            yield item


@contextmanager
def progress_bar(description: str, in_bytes: bool = False) -> Iterator[ShowProgress | None]:
    with ExitStack() as stack:
        bars: list[Any] = []

        def draw(done: int, total: int) -> None:
            if not bars and (total >= _BYTES_WORTH_A_BAR or not in_bytes):
                bars.append(stack.enter_context(_bar(description, in_bytes)))
                bars[0].add_task(description, total=total)
            for bar in bars:
                bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

        yield _now_and_then(draw) if sys.stderr.isatty() else None


@contextmanager
def progress_in_gdb(description: str, console: Console) -> Iterator[ShowProgress | None]:
    show: Callable[[str], None] | None = getattr(console, "progress", None)
    if show is None:
        yield None
        return
    try:
        yield _now_and_then(
            lambda done, total: show(f"{description}: {done / (total or 1):.0%} of {total / 1e6:,.0f} MB")
        )
    finally:
        show("")


def _bar(description: str, in_bytes: bool) -> Any:
    import rich.console
    from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TextColumn

    columns = (TextColumn(description), BarColumn(), DownloadColumn() if in_bytes else MofNCompleteColumn())
    # Without a thread to refresh it, so that forking workers is safe.
    return Progress(
        *columns, console=rich.console.Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )


def _now_and_then(report: ShowProgress) -> ShowProgress:
    due = 0.0

    def sometimes(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            report(done, total)
            due = time.monotonic() + _SECONDS_BETWEEN

    return sometimes
