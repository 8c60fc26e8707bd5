"""Doing the jobs that are not done yet, in this process or on a cluster."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from ...errors import OnlookerError
from ..runtime import progress
from . import jobs
from .jobs import Job, Result

# Jobs that others wait for go first, and the short ones fill the end.
_ORDER = (jobs.record, jobs.recover, jobs.offline, jobs.train, jobs.score, jobs.score_log)

log = logging.getLogger(__name__)


class Workers(Protocol):
    def has_room(self) -> bool: ...

    def start(self, job: Job) -> None: ...

    def next_finished(self) -> tuple[Job, Result | BaseException]: ...


class ThisProcess:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._waiting: list[Job] = []

    def has_room(self) -> bool:
        return not self._waiting

    def start(self, job: Job) -> None:
        self._waiting.append(job)

    def next_finished(self) -> tuple[Job, Result | BaseException]:
        job = self._waiting.pop()
        try:
            return job, jobs.perform(job.work, job.arguments, job.result_file, self._threads)
        except Exception as error:
            return job, error


def execute(
    planned: Iterable[Job], open_workers: Callable[[], AbstractContextManager[Workers]]
) -> tuple[dict[Job, Result], dict[Job, str], int]:
    """The results, the causes of the failures, and how many jobs were done now.

    A failure stops only the jobs that need it. No worker is started if nothing is missing.
    """
    stored = {job: job.stored_result() for job in planned}
    results = {job: result for job, result in stored.items() if result is not None}
    waiting = [job for job in stored if job not in results]
    waiting.sort(key=lambda job: _ORDER.index(job.work))
    failures: dict[Job, str] = {}
    found, running = len(results), 0
    if not waiting:
        return results, failures, 0
    with open_workers() as workers, progress("All jobs", len(stored), found) as advance:
        while True:
            for job in [job for job in waiting if all(need in results for need in job.needs)]:
                if not workers.has_room():
                    break
                waiting.remove(job)
                workers.start(job)
                running += 1
            if not running:
                return results, failures, len(results) - found
            job, outcome = workers.next_finished()
            running -= 1
            advance(1)
            if isinstance(outcome, BaseException):
                failures[job] = _cause(outcome)
                log.warning("%s failed: %s", job.label, failures[job])
            else:
                results[job] = outcome
                log.info("[%d/%d] %s", len(results), len(stored), job.label)


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, OnlookerError) else f"{type(error).__name__}: {error}"
