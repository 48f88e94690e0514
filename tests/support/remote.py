"""Programs that wait, at their first instruction, for a gdb to connect. Each gives the gdb command that does."""

import resource
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import crash, process, tools

_SOCKET_LISTENING = "00010000"  # __SO_ACCEPTCON, in the Flags column of /proc/net/unix


@contextmanager
def qemu_stub(program, *, cpu, args=(), env=None):
    """`with qemu_stub(program, cpu="Broadwell") as connect: gdb.batch(connect, "continue", ..., program=program)`"""
    # Not under tmp_path: a socket's path is limited to 108 bytes.
    with tempfile.TemporaryDirectory(prefix="stub") as directory:
        socket = Path(directory) / "socket"
        with serving([*crash.qemu_command(program, cpu), "-g", socket, program, *args], directory, env) as server:
            _wait_until(lambda: _listening(socket), server)
            yield f"target remote {socket}"


@contextmanager
def gdbserver(program, *, args=()):
    """Like `qemu_stub`. gdb starts the server and talks to it over a pipe, so no port is opened."""
    words = " ".join(f"'{word}'" for word in (program, *args))
    yield f"target remote | {tools.require('gdbserver')} --once - {words}"


@contextmanager
def serving(command, directory, env):
    server = subprocess.Popen(
        [str(word) for word in command],
        cwd=directory,
        env=process.environment(env),
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    )
    try:
        yield server
    finally:
        server.kill()
        server.wait()


def _listening(socket):
    """Connecting to find out would use up the stub's only connection."""
    rows = (line.split() for line in Path("/proc/net/unix").read_text(errors="replace").splitlines())
    return any(row[-1] == str(socket) and row[3] == _SOCKET_LISTENING for row in rows)


def _wait_until(ready, server):
    deadline = time.monotonic() + process.TIMEOUT
    while not ready():
        assert server.poll() is None, f"the server ended with status {server.returncode}"
        assert time.monotonic() < deadline, "the server never listened"
        time.sleep(0.01)
