"""Writes what the watchers tell, in a thread of its own, so that a slow reader holds up nothing else."""

import queue
import threading
from contextlib import suppress

from gdbext.cli.console import Console
from gdbext.cli.failure import one_line
from gdbext.cli.output import Output
from gdbext.errors import UsageError
from gdbext.render.document import Document
from gdbext.render.repeats import Repeats
from gdbext.render.safe import printable
from gdbext.render.schema import Object

__all__ = ["Reporter"]


class Reporter:
    def __init__(self, output: Output, stderr: Console) -> None:
        self._output, self._stderr = output, stderr
        self._inbox: queue.SimpleQueue[Object | str | None] = queue.SimpleQueue()
        self._repeats = Repeats()
        self._thread = threading.Thread(target=self._write_all, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def tell(self, message: Object | str) -> None:
        self._inbox.put(message)

    def finish(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _write_all(self) -> None:
        for message in iter(self._inbox.get, None):
            if isinstance(message, str):
                self._notice(message)
            elif self._output.json or self._repeats.is_first(message):
                self._write(message)
        if closing := self._repeats.document():
            self._write(closing)

    def _write(self, what: Object | Document) -> None:
        with suppress(OSError):  # stderr may be a closed pipe
            try:
                self._render(what)
            except UsageError as error:
                self._notice(one_line(error))
                self._output.use_console()
                self._render(what)

    def _render(self, what: Object | Document) -> None:
        if not isinstance(what, dict):
            self._output.show(what)
        elif self._output.json:
            self._output.write_json(what)
        else:
            from gdbext.render.json import from_dict
            from gdbext.render.results import document_of

            self._output.show(document_of(from_dict(what)))

    def _notice(self, text: str) -> None:
        with suppress(OSError):
            self._stderr.write(f"gdbext: {printable(text)}\n")
