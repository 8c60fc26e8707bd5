"""Jobs on Dask distributed: a local cluster of our own, or the user's."""

import logging
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from ...demos.folders import MANIFEST, versions
from ...errors import OnlookerError, require
from ..user_modules import edited_since_import
from . import jobs
from .jobs import Job, Result

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60

log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, client: Any, threads: int) -> None:
        self._client = client
        self._threads = threads
        self._running: dict[Any, tuple[Job, str | None]] = {}  # with the worker

    def has_room(self) -> bool:
        # Dask cannot know that a job takes minutes, and would queue one behind another while a
        # worker idles. So each worker gets one job at a time, whatever threads it has.
        return len(self._running) < max(len(self._client.nthreads()), 1)

    def start(self, job: Job, is_last: bool = False) -> None:
        key = f"{job.work.__name__}-{uuid.uuid4().hex}"
        workers, busy = self._client.nthreads(), {worker for _, worker in self._running.values()}
        idle = next((worker for worker in workers if worker not in busy), None)
        # As bytes, since Dask would take a dataclass apart.
        work = partial(
            _perform, cloudpickle.dumps((job, _from_notebook(job.arguments))), self._threads
        )
        future = self._client.submit(work, key=key, workers=idle, allow_other_workers=bool(idle))
        self._running[future] = job, idle

    def next_finished(self) -> tuple[Job, Result | BaseException]:
        from distributed import as_completed

        future = next(as_completed(list(self._running)))
        job, _ = self._running.pop(future)
        if future.cancelled():
            raise OnlookerError(
                "The connection to the cluster was lost. Finished work is kept: run this again."
            )
        try:
            result, warnings = future.result()
        except Exception as error:
            return job, error
        for warning in warnings:
            log.warning(warning)
        return job, result


def _from_notebook(arguments: dict[str, Any]) -> dict[str, Any]:
    """What `__main__:name` stands for, where there is no script that a worker would import."""
    main, found = sys.modules["__main__"], dict[str, Any]()
    for value in () if hasattr(main, "__file__") else arguments.values():
        if isinstance(value, dict):
            found |= _from_notebook(value)
        elif isinstance(value, str) and value.startswith("__main__:"):
            name = value.removeprefix("__main__:")
            found |= {name: getattr(main, name)} if hasattr(main, name) else {}
    return found


def _perform(sent: bytes, threads: int) -> tuple[Result, list[str]]:
    if edited := edited_since_import():
        raise OnlookerError(
            f"This worker imported {edited[0]} before it was edited. Restart the workers."
        )
    job, defined = cloudpickle.loads(sent)
    vars(sys.modules["__main__"]).update(defined)
    return jobs.perform_elsewhere(job, threads)


@contextmanager
def open_cluster(out: Path, workers: int, scheduler: str | None, threads: int) -> Iterator[Cluster]:
    distributed, dask = require("distributed", "cluster"), require("dask", "cluster")
    with ExitStack() as stack:
        if scheduler is None:
            quiet_and_fast = {
                "distributed.worker.profile.enabled": False,
                # Dask's default has malloc hand back every large array, which slows NumPy.
                "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
            }
            stack.enter_context(dask.config.set(quiet_and_fast))
            local = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            client = distributed.Client(stack.enter_context(local), set_as_default=False)
            stack.enter_context(client)
        else:
            client = stack.enter_context(_connect(distributed, scheduler))
            _check_workers(client, out, scheduler)
        with client.as_current():
            yield Cluster(client, threads)


def _connect(distributed: Any, scheduler: str) -> Any:
    try:
        return distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OnlookerError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error


def _check_workers(client: Any, out: Path, scheduler: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise OnlookerError(
            f"The scheduler has no workers. Start them with `dask worker {scheduler} --nthreads 1`."
        ) from None
    try:
        answers = client.run(_worker_view, out)
    except ImportError as error:
        raise OnlookerError(
            f"A worker lacks a package ({error}). Install Onlooker there."
        ) from None
    for address, (version, sees_folder) in answers.items():
        if version != versions()["onlooker"]:
            raise OnlookerError(f"The worker {address} has Onlooker {version}. Install this one.")
        if not sees_folder:
            raise OnlookerError(
                f"The worker {address} cannot see {out}. Put --out on a file system that every "
                "machine mounts at the same path."
            )


def _worker_view(out: Path) -> tuple[str, bool]:
    return versions()["onlooker"], (out / MANIFEST).exists()
