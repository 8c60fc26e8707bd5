"""The jobs of one `run`, side by side in processes of this machine."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import cloudpickle

from ...errors import OnlookerError
from ..envs.workers import Copies, Probe, Unlike, answer_probe, check_probe, repeat_probe
from ..processes import Channel, Child, Closed
from . import jobs
from .jobs import Job, Result

LEAST_SECONDS = 1.5  # of the work so far. A shorter run would end before its processes started
_LEAST_CHILDREN = 2

log = logging.getLogger(__name__)


class SideBySide:
    """A job that is ready alone is done here, on all cores. Without `copies`, every job is."""

    def __init__(self, cores: int, copies: Copies | None, stack: ExitStack) -> None:
        self._cores, self._copies, self._stack = cores, copies, stack
        self._may_share = copies is not None
        self._waiting: list[Job] = []
        self._running: dict[Future, tuple[Job, Child]] = {}
        self._idle: list[Child] = []
        self._listeners = ThreadPoolExecutor(cores)
        self._seconds = 0.0
        self._last: Job | None = None
        stack.callback(self._listeners.shutdown)
        # Processes take seconds to import, which they can do while the first job runs here.
        self._unchecked: list[Child] = []
        self._starter = threading.Timer(LEAST_SECONDS, self._start_children)
        if copies and cores > 1:
            self._starter.start()

    def has_room(self) -> bool:
        return len(self._waiting) + len(self._running) < self._cores

    def start(self, job: Job, is_last: bool = False) -> None:
        self._waiting.append(job)
        self._last = job if is_last else self._last

    def next_finished(self) -> tuple[Job, Result | BaseException]:
        count = len(self._waiting) + len(self._running)
        # All but trifles wait for a first recording, which therefore gets every core.
        resumes = not self._seconds and all(job.work is not jobs.record for job in self._waiting)
        if count > 1 and (resumes or self._seconds >= LEAST_SECONDS):
            self._hand_over(self._cores // count)
        if not self._running:
            return self._do_here(self._waiting.pop(0))
        future = next(iter(wait(self._running, return_when=FIRST_COMPLETED).done))
        job, child = self._running.pop(future)
        try:
            outcome, warnings = future.result()
        except Closed:
            return job, OnlookerError(f"Its process died: {child.cause_of_death()}.")
        self._idle.append(child)
        for warning in warnings:
            log.warning(warning)
        return job, outcome

    def stop(self) -> None:
        self._await_starter()
        for child in [*self._unchecked, *(child for _, child in self._running.values())]:
            child.process.kill()
        for child in self._idle:
            child.dismiss()

    def _threads(self, job: Job, free: int) -> int:
        """A recovery's sums would round differently with the cores that happen to be free."""
        return 1 if self._may_share and job.work is jobs.recover else free

    def _do_here(self, job: Job) -> tuple[Job, Result | BaseException]:
        start = time.perf_counter()
        try:
            return job, jobs.perform(job, self._threads(job, self._cores))
        except Exception as error:
            return job, error
        finally:
            self._seconds += time.perf_counter() - start

    def _hand_over(self, threads: int) -> None:
        if self._copies and (lacking := len(self._waiting) - len(self._idle)) > 0:
            try:
                self._idle += self._started(self._copies, lacking)
            except Unlike as error:
                log.info("The jobs run one after the other, in this process, as %s.", error)
                self._copies = None
        while self._waiting and self._idle:
            job, child = self._waiting.pop(0), self._idle.pop()
            share = threads * (1 + (job is self._last))  # it will soon have the others' cores
            child.send((cloudpickle.dumps(job), self._threads(job, share)))
            self._running[self._listeners.submit(child.receive)] = job, child

    def _start_children(self, count: int = _LEAST_CHILDREN) -> None:
        self._unchecked += [self._stack.enter_context(closing(Child(_serve))) for _ in range(count)]

    def _await_starter(self) -> None:
        self._starter.cancel()
        if self._starter.is_alive():
            self._starter.join()

    def _started(self, copies: Copies, count: int) -> list[Child]:
        self._await_starter()
        self._start_children(count - len(self._unchecked))
        children, self._unchecked = self._unchecked[:count], self._unchecked[count:]
        probe = Probe.of(copies)
        for child in children:
            repeat_probe(child, copies, probe)
        for child in children:
            check_probe(child)
        return children


@contextmanager
def side_by_side(cores: int, copies: Copies | None) -> Iterator[SideBySide]:
    with ExitStack() as stack:
        workers = SideBySide(cores, copies, stack)
        try:
            yield workers
        finally:
            workers.stop()


def _serve(channel: Channel) -> None:
    answer_probe(channel)  # which registers the task here
    while True:
        sent, threads = channel.receive()
        outcome: Any
        try:
            outcome = jobs.perform_elsewhere(cloudpickle.loads(sent), threads)
        except Exception as error:
            outcome = OnlookerError(jobs.cause_of(error)), []
        channel.send(outcome)
