"""Doing the jobs that are not done yet, on this machine or on a cluster."""

import heapq
import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from ...demos.folders import OutputFolder
from ...errors import OnlookerError
from ..runtime import progress
from . import jobs
from .jobs import Job, Result, cause_of

# Jobs that others wait for go first, and the short ones fill the end.
_ORDER: tuple[Callable, ...]
_ORDER = (jobs.record, jobs.demonstrate, jobs.recover, jobs.offline, jobs.train)
_ORDER += (jobs.score, jobs.score_log)

log = logging.getLogger(__name__)


class Workers(Protocol):
    def has_room(self) -> bool: ...

    def start(self, job: Job, is_last: bool = False) -> None:
        """`is_last` says that only scores, which are short, remain to be started after it."""

    def next_finished(self) -> tuple[Job, Result | BaseException]: ...


class _Schedule:
    """Which jobs are ready. Each is looked at once, when the last job that it needs is done."""

    def __init__(self, planned: list[Job], stored: dict[Job, Result | None]) -> None:
        self.results: dict[Job, Result] = {}
        self._stored = stored
        self._ready: list[tuple[int, int, Job]] = []
        self._place = {job: index for index, job in enumerate(planned)}
        self._unmet = {job: len(set(job.needs)) for job in planned}
        self._followers: dict[Job, list[Job]] = {job: [] for job in planned}
        for job in planned:
            for need in set(job.needs):
                self._followers[need].append(job)
        for job in [job for job in planned if not job.needs]:
            self._offer(job)

    def finish(self, job: Job, result: Result) -> None:
        self.results[job] = result
        for follower in self._followers[job]:
            self._unmet[follower] -= 1
            if not self._unmet[follower]:
                self._offer(follower)

    def has_ready(self) -> bool:
        while self._ready and self._ready[0][2] in self.results:
            heapq.heappop(self._ready)
        return bool(self._ready)

    def take(self) -> Job:
        return heapq.heappop(self._ready)[2]

    def _offer(self, job: Job) -> None:
        """A stored result counts if it was made from what the job's inputs are now."""
        if (found := self._stored.get(job)) and job.still_holds(found, self.results):
            self.finish(job, found)
        else:
            heapq.heappush(self._ready, (_ORDER.index(job.work), self._place[job], job))


def finished_jobs(planned: Iterable[Job]) -> set[Job]:
    planned = list(planned)
    return set(_Schedule(planned, {job: job.stored_result() for job in planned}).results)


def execute(
    planned: Iterable[Job],
    open_workers: Callable[[], AbstractContextManager[Workers]],
    folder: OutputFolder,
) -> tuple[dict[Job, Result], dict[Job, str], int]:
    """The results, the causes of the failures, and how many jobs were done now.

    A failure stops only the jobs that need it. No worker is started if nothing is missing.
    """
    planned, failures = list(planned), dict[Job, str]()
    stored = {} if folder.is_replacing else {job: job.stored_result() for job in planned}
    schedule, total = _Schedule(planned, stored), len(planned)
    results = schedule.results
    if not schedule.has_ready():
        return results, failures, 0
    done = running = 0
    unstarted = {job for job in planned if job.folder and job not in results}
    with open_workers() as workers, progress("All jobs", total, len(results)) as advance:
        if folder.is_replacing:
            schedule.finish(*_replace(planned, workers, folder))
            advance(done := 1)
        while True:
            while schedule.has_ready() and workers.has_room():
                unstarted.discard(job := schedule.take())
                workers.start(job, is_last=bool(job.folder) and unstarted <= results.keys())
                running += 1
            if not running:
                return results, failures, done
            job, outcome = workers.next_finished()
            running, before = running - 1, len(results)
            if isinstance(outcome, BaseException):
                failures[job] = cause_of(outcome)
                log.warning("%s failed: %s", job.label, failures[job])
            else:
                log.info("[%d/%d] %s", before + 1, total, job.label)
                schedule.finish(job, outcome)
                done += 1
            advance(max(len(results) - before, 1))


def _replace(planned: list[Job], workers: Workers, folder: OutputFolder) -> tuple[Job, Result]:
    """Do one job aside. Only its success costs the earlier result."""
    cause = None
    for job in [job for job in planned if job.folder and not job.needs]:
        workers.start(job.moved(folder.out.resolve(), folder.path.resolve()))
        outcome = workers.next_finished()[1]
        if not isinstance(outcome, BaseException):
            folder.keep()
            return job, outcome
        cause = cause or f"{job.label} failed: {cause_of(outcome)}"
    raise OnlookerError(f"{cause} The earlier result in {folder.out} is kept.")
