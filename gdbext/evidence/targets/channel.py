"""The engine's end of the pipes to gdb. docs/architecture.md describes the protocol."""

import json
import os
import queue
import signal
import threading
from typing import Any

__all__ = ["PROTOCOL", "Channel", "GdbRefused"]

PROTOCOL = 1


class GdbRefused(Exception):
    """gdb could not answer a question; the argument is gdb's error message."""


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        os.set_inheritable(incoming, False)
        os.set_inheritable(outgoing, False)
        self._outgoing = os.fdopen(outgoing, "w")
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming,), daemon=True).start()

    def _listen(self, incoming: int) -> None:
        # End of file means that gdb has gone, however it died. The engine then kills itself and its children.
        pending = bytearray()
        while data := os.read(incoming, 1 << 20):
            pending += data
            if data.endswith(b"\n"):
                self._lines.put(bytes(pending))
                pending.clear()
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._lines.get())
        return message

    def send(self, **message: object) -> None:
        self._outgoing.write(json.dumps(message) + "\n")
        self._outgoing.flush()

    def ask(self, question: str, *arguments: object) -> Any:
        self.send(ask=question, arguments=arguments)
        reply = self.receive()
        if "failed" in reply:
            raise GdbRefused(reply["failed"])
        return reply["answer"]

    def try_ask(self, question: str, *arguments: object) -> Any:
        """The answer, or None where gdb has none."""
        try:
            return self.ask(question, *arguments)
        except GdbRefused:
            return None
