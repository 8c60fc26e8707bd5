"""The cores, device and progress display that a command works with."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from ..errors import OnlookerError
from .settings import check_count

# A `rich.progress.Progress`, while a command with `progress=True` runs.
display: ContextVar[Any] = ContextVar("display", default=None)


@dataclass(frozen=True)
class Runtime:
    """What a method or a learner works with."""

    seed: int = 0
    threads: int = 1  # how many cores it may use
    device: str = "cpu"  # where its torch code runs

    @classmethod
    def checked(cls, seed: int, threads: int | None, device: str = "cpu") -> "Runtime":
        if device != "cpu":
            _check_gpu(device)
        threads = available_cores() if threads is None else check_count("threads", threads)
        return cls(check_count("seed", seed, least=0), threads, device)


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Hold the numerical libraries that are already imported to `threads` threads."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.enter_context(threadpool_limits(threads))
        yield


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar for one piece of work. The yielded function advances it."""
    bars = display.get()
    if bars is None:
        yield lambda amount: None
        return
    bar = bars.add_task(label, total=total, completed=done)
    try:
        yield lambda amount: bars.advance(bar, amount)
    finally:
        bars.remove_task(bar)


def _check_gpu(device: str) -> None:
    kind, _, index = device.partition(":")
    if kind != "cuda" or not (index or "0").isdigit():
        raise OnlookerError(f"Unknown device {device!r}. Choose cpu, cuda or cuda:N.")
    import torch

    if int(index or 0) >= torch.cuda.device_count():
        raise OnlookerError(
            f"--device {device} needs a GPU, and torch {torch.__version__} finds "
            f"{torch.cuda.device_count()}. Use --device cpu, or install a CUDA build of torch."
        )
