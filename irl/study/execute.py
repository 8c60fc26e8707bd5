"""Doing the jobs that are not done yet, in this process or on a cluster."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from ...demos.folders import OutputFolder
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
            return job, jobs.perform(job, self._threads)
        except Exception as error:
            return job, error


def execute(
    planned: Iterable[Job],
    open_workers: Callable[[], AbstractContextManager[Workers]],
    folder: OutputFolder,
) -> tuple[dict[Job, Result], dict[Job, str], int]:
    """The results, the causes of the failures, and how many jobs were done now.

    A failure stops only the jobs that need it. No worker is started if nothing is missing.
    """
    waiting = list(planned)
    total, failures = len(waiting), dict[Job, str]()
    stored = {} if folder.is_replacing else {job: job.stored_result() for job in waiting}
    results: dict[Job, Result] = {}

    def take_stored() -> None:
        """Those that were made from what their inputs are now."""
        for job in [job for job in waiting if stored.get(job)]:
            if (found := stored[job]) and job.still_holds(found, results):
                results[job] = found
                waiting.remove(job)

    take_stored()
    if not waiting:
        return results, failures, 0
    done = running = 0
    with open_workers() as workers, progress("All jobs", total, len(results)) as advance:
        if folder.is_replacing:
            first, results[first] = _replace(waiting, workers, folder)
            waiting.remove(first)
            advance(done := 1)
        while True:
            ready = [job for job in waiting if all(need in results for need in job.needs)]
            for job in sorted(ready, key=lambda job: _ORDER.index(job.work)):
                if not workers.has_room():
                    break
                waiting.remove(job)
                workers.start(job)
                running += 1
            if not running:
                return results, failures, done
            job, outcome = workers.next_finished()
            running -= 1
            if isinstance(outcome, BaseException):
                failures[job] = _cause(outcome)
                log.warning("%s failed: %s", job.label, failures[job])
            else:
                results[job], done = outcome, done + 1
                log.info("[%d/%d] %s", len(results), total, job.label)
            before = len(results)
            take_stored()
            advance(1 + len(results) - before)


def _replace(planned: list[Job], workers: Workers, folder: OutputFolder) -> tuple[Job, Result]:
    """Do one job aside. Only its success costs the earlier result."""
    cause = None
    for job in [job for job in planned if job.folder and not job.needs]:
        workers.start(job.moved(folder.out.resolve(), folder.path.resolve()))
        outcome = workers.next_finished()[1]
        if not isinstance(outcome, BaseException):
            folder.keep()
            return job, outcome
        cause = cause or f"{job.label} failed: {_cause(outcome)}"
    raise OnlookerError(f"{cause} The earlier result in {folder.out} is kept.")


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, OnlookerError) else f"{type(error).__name__}: {error}"
