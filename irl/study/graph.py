"""The jobs of a study, named so that equal work is done once."""

import hashlib
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ...demos.folders import versions
from . import jobs
from .jobs import Job
from .spec import slug

_RUN_FOLDERS = {jobs.recover: "recovered", jobs.train: "agents"}


class JobGraph:
    """Jobs in an order in which they can be done.

    A study's folders are named by a digest of all that decides their contents. So equal work is
    one job, and changed work gets a new folder. A single `run` has `plain` names instead.
    """

    def __init__(self, out: Path, device: str, plain: bool) -> None:
        self.out, self._device, self._plain = out.resolve(), device, plain
        self.jobs: dict[str, Job] = {}

    def add(
        self, cell: tuple[str, int], name: str, work: Callable, decides: Any, **arguments: Any
    ) -> Job:
        """The job `work(**arguments)`, where a job among the arguments stands for its folder.

        `decides` is whatever else the result depends on, such as default settings.
        """
        content = [versions()["onlooker"], work.__name__, decides, arguments]
        text = json.dumps(content, sort_keys=True, default=_identity)
        key = hashlib.sha256(text.encode()).hexdigest()[:10]
        if key not in self.jobs:
            result_file, folder = self._places(cell, slug(name), work, key)
            needs = tuple(value for value in arguments.values() if isinstance(value, Job))
            given = {k: v.folder if isinstance(v, Job) else v for k, v in arguments.items()}
            if work in (jobs.record, jobs.recover, jobs.train):
                given |= {"out": folder, "device": self._device}
            elif work is jobs.offline:
                given["out"] = folder
            label = f"{cell[0]}, seed {cell[1]}: {work.__name__} {name}"
            self.jobs[key] = Job(key, label, work, given, result_file, needs)
        return self.jobs[key]

    def _places(
        self, cell: tuple[str, int], name: str, work: Callable, key: str
    ) -> tuple[Path, Path]:
        stem = f"{work.__name__}-{name}"
        if self._plain:
            kind = _RUN_FOLDERS.get(work)
            folder = self.out / kind / name if kind else self.out / "demos"
            return self.out / "scores" / f"{stem}.json", folder
        parent = self.out / "work" / slug(cell[0]) / f"seed-{cell[1]}"
        # The same work may have been done under another name.
        result_file = next(parent.glob(f"*-{key}.json"), parent / f"{stem}-{key}.json")
        return result_file, result_file.with_suffix("")


def source_digest(*named: Any) -> str | None:
    """Of the files behind the user's `module:name`s, so that editing one counts as a change."""
    modules = [name.partition(":")[0] for name in named if isinstance(name, str) and ":" in name]
    files = [getattr(import_module(module), "__file__", None) for module in modules]
    content = b"".join(Path(file).read_bytes() for file in files if file)
    return hashlib.sha256(content).hexdigest() if content else None


def _identity(value: Any) -> Any:
    if isinstance(value, Job):
        return value.key
    if isinstance(value, Path):
        files = sorted(value.rglob("*")) if value.is_dir() else [value]
        stats = [file.stat() for file in files if file.is_file() and file.name[0] != "."]
        return [value.name, *((stat.st_size, stat.st_mtime_ns) for stat in stats)]
    return getattr(value, "__qualname__", None) or repr(value)
