"""A child process that exchanges pickled messages with this one.

`multiprocessing` would either fork, which is unsafe beside threads and OpenGL, or run the user's
script again, which then needs a main guard.
"""

import atexit
import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

_CLOSING_SECONDS = 5
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Closed(Exception):
    """The other process has ended."""


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` reports the other's end
            self._outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._outgoing.flush()

    def receive(self, patience: float = 0) -> Any:
        """Stay awake for so many seconds first, as waking can take longer than a quick answer."""
        if patience and sys.platform == "linux":
            until, pipe = time.perf_counter() + patience, select.poll()
            pipe.register(self._incoming, select.POLLIN)
            while not pipe.poll(0) and time.perf_counter() < until:
                os.sched_yield()
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            raise Closed from None


class Child(Channel):
    """Runs `serve(channel)`, a function of one of our modules, with this process's `sys.path`."""

    def __init__(
        self,
        serve: Callable[[Channel], None],
        variables: Mapping[str, str] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> None:
        program = f"import {__name__} as p; p._main({serve.__module__!r}, {serve.__name__!r})"
        path = os.pathsep.join(entry or "." for entry in sys.path if isinstance(entry, str))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**(variables or {**os.environ, **_ONE_THREAD}), "PYTHONPATH": path},
        )
        assert self.process.stdin and self.process.stdout
        super().__init__(self.process.stdout, self.process.stdin)

    def cause_of_death(self) -> str:
        status = self.process.wait()
        if status >= 0:
            return f"it exited with status {status}"
        hint = ", as when memory runs out" * (status == -9)
        return f"it was killed by signal {-status}{hint}"

    def dismiss(self) -> None:
        """The child ends by itself when its input does, unless it is busy."""
        with suppress(OSError):
            self._outgoing.close()

    def close(self) -> None:
        self.dismiss()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_CLOSING_SECONDS)
        self.process.kill()
        self.process.wait()
        self._incoming.close()


def _main(module: str, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    threading.Thread(target=_follow_parent, args=(os.getppid(),), daemon=True).start()
    # What a user's code prints must not mix with the messages.
    channel = Channel(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    with suppress(Closed):
        entry_point(module, name)(channel)


def entry_point(module: str, name: str) -> Any:
    """What a new process is there to call. Collecting garbage would slow its start and its end."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        return getattr(import_module(module), name)
    finally:
        gc.enable()


def _follow_parent(parent: int) -> None:
    """An orphan would go on writing to a folder that the user may be resuming."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
