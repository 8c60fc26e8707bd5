"""The jobs of a study, named so that equal work is done once."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..fingerprints import code_of
from ..reports.tables import slug
from . import jobs
from .jobs import Job

Cell = tuple[str, int, dict[str, Any]]  # the task's label, the seed and the point of the sweep

# Part of every key. A later release keeps it, so that the jobs that are done stay done.
_KEYS_SINCE = "0.1.0"
_RUN_FOLDERS = {jobs.recover: "recovered", jobs.train: "agents"}


class Input(NamedTuple):
    """Demos or a policy of the user's, known by its content."""

    source: Path | str  # or module:function
    digest: str | None


class JobGraph:
    """Jobs in an order in which they can be done.

    A study's folders are named by a digest of all that decides their contents. So equal work is
    one job, and changed work gets a new folder. A single `run` has `plain` names instead.
    """

    def __init__(self, out: Path, device: str, plain: bool) -> None:
        self.out, self.device, self.plain = out.resolve(), device, plain
        self.jobs: dict[str, Job] = {}
        self._stored: dict[Path, dict[str, Path]] = {}  # each cell's result files, by key

    def add(self, cell: Cell, name: str, work: Callable, decides: Any, **arguments: Any) -> Job:
        """The job `work(**arguments)`, where a job among the arguments stands for its folder.

        `decides` is whatever else the result depends on, such as default settings.
        """
        key = _key(work, decides, arguments, lambda given: given.digest)
        if any(isinstance(value, Input) for value in arguments.values()):
            earlier = _key(work, decides, arguments, _as_in_version_1)
            key = earlier if self._done_before(cell, earlier) else key
        if key not in self.jobs:
            result_file, folder = self._places(cell, slug(name), work, key)
            needs = tuple(value for value in arguments.values() if isinstance(value, Job))
            given = {name: _given(value) for name, value in arguments.items()}
            if work not in (jobs.score, jobs.score_log):
                given |= {"out": folder, "device": self.device}
            title = f"{cell[0]}, seed {cell[1]}: {work.__name__} {name}"
            self.jobs[key] = Job(key, title, work, given, result_file, needs, point={**cell[2]})
        job = self.jobs[key]
        for swept in [each for each in job.point if job.point[each] != cell[2][each]]:
            del job.point[swept]
        return job

    def files(self) -> Iterator[str]:
        """The jobs' results and folders, as a manifest lists them."""
        for job in self.jobs.values():
            yield job.result_file.relative_to(self.out).as_posix()
            if job.folder:
                yield job.folder.relative_to(self.out).as_posix() + "/"

    def _places(self, cell: Cell, name: str, work: Callable, key: str) -> tuple[Path, Path]:
        stem = f"{work.__name__}-{name}"
        if self.plain:
            kind = _RUN_FOLDERS.get(work)
            folder = self.out / kind / name if kind else self.out / "demos"
            return self.out / "scores" / f"{stem}.json", folder
        # The same work may have been done under another name.
        result_file = self._done_before(cell, key) or self._parent(cell) / f"{stem}-{key}.json"
        return result_file, result_file.with_suffix("")

    def _parent(self, cell: Cell) -> Path:
        return self.out / "work" / slug(cell[0]) / f"seed-{cell[1]}"

    def _done_before(self, cell: Cell, key: str) -> Path | None:
        if (parent := self._parent(cell)) not in self._stored:
            self._stored[parent] = {x.stem.rpartition("-")[2]: x for x in parent.glob("*-*.json")}
        return self._stored[parent].get(key)


def source_digest(*named: Any, also: Any = ()) -> str | None:
    """Of the user's code behind these `module:name`s, so that editing it counts as a change.

    That is their files, the files that those import, and any other code in `also`.
    """
    modules = [name.partition(":")[0] for name in named if isinstance(name, str) and ":" in name]
    modules = [module for module in modules if module in sys.modules]
    files = [getattr(sys.modules[module], "__file__", None) for module in modules]
    content = b"".join(Path(file).read_bytes() for file in files if file)
    code = code_of(named, also, on_disk=True)
    # Where those files are all there is, the digest is the one that format version 1 took.
    if others := {name: code[name] for name in code.keys() - {f"{each}.py" for each in modules}}:
        content += json.dumps(others, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest() if content else None


def _key(work: Callable, decides: Any, arguments: dict[str, Any], known_by: Callable) -> str:
    given = {k: known_by(v) if isinstance(v, Input) else v for k, v in arguments.items()}
    content = [_KEYS_SINCE, work.__name__, decides, given]
    text = json.dumps(content, sort_keys=True, default=_identity)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _identity(value: Any) -> Any:
    if isinstance(value, Job):
        return value.key
    return getattr(value, "__qualname__", None) or repr(value)


def _as_in_version_1(given: Input) -> Any:
    """That version knew a path by the sizes and times of its files."""
    path = Path(given.source)
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = [file.stat() for file in files if file.is_file() and file.name[0] != "."]
    return [path.name, *((stat.st_size, stat.st_mtime_ns) for stat in stats)]


def _given(value: Any) -> Any:
    if isinstance(value, Job):
        return value.folder
    return value.source if isinstance(value, Input) else value
