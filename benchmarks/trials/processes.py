"""Commands and functions in processes of their own, forked with the libraries already imported."""

import multiprocessing
import os
import resource
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from onlooker.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["torch", "onlooker.irl.study.commands", "onlooker.irl.reports.page", "onlooker.irl.exchange"]
)


class Ending(NamedTuple):
    status: int  # negative for a signal
    printed: str

    def check(self, cause: str | None = None) -> None:
        """That it succeeded or, given a `cause`, that it ended by naming that one."""
        assert "Traceback" not in self.printed, self.printed
        assert self.status == (0 if cause is None else 1), self
        assert cause is None or cause in self.printed, self.printed


class Child:
    """`work(*arguments)` in a process group of its own."""

    def __init__(self, work: Callable, *arguments: object) -> None:
        descriptor, self._output = tempfile.mkstemp()
        os.close(descriptor)
        ready = _CONTEXT.Event()
        self._process = _CONTEXT.Process(target=_enter, args=(self._output, ready, work, arguments))
        self._process.start()
        assert ready.wait(120)

    def wait(self, seconds: float = 300) -> Ending:
        """After `seconds` it is killed, with all that it started."""
        self._process.join(seconds)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.join()
        printed = Path(self._output).read_text(errors="replace")
        Path(self._output).unlink()
        return Ending(self._process.exitcode, printed)


def command(words: list, prepare: Callable[[], None] | None = None) -> None:
    if prepare:
        prepare()
    main([str(word) for word in words])


def cap_memory(gigabytes: float = 2) -> None:
    """Beyond what the process holds now."""
    cap = psutil.Process().memory_info().vms + int(gigabytes * 1e9)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def as_flags(settings: dict) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def _enter(output: str, ready, work: Callable, arguments: tuple) -> None:
    os.setsid()
    descriptor = os.open(output, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    ready.set()
    work(*arguments)
