"""One piece of a study's work: what it needs, how it is done, and how it is known to be done."""

import csv
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...demos.files import read_json, write_json
from ...demos.folders import read_manifest
from ...demos.store import stage_folders
from ...errors import OnlookerError
from .. import pipeline, recovery
from ..envs.actors import idle_actor, random_actor
from ..envs.task import Task, TaskSettings, TaskSource
from ..fingerprints import folder_digest
from ..learners.training import LOG_FILE
from ..loading import Network, load_demos, open_policy
from ..models.user_networks import LOADED
from ..offline.command import offline as improve_offline
from ..reports.tables import in_words
from ..runtime import Runtime
from ..scoring.episodes import last_episodes
from ..scoring.intervals import mean_interval
from ..scoring.returns import run_episodes
from ..settings import configure, used_elsewhere
from ..transfer import log as transfer_log
from ..warning_log import collecting_warnings

Result = dict[str, Any]

# Torch and Stable-Baselines3 draw from generators that all threads of a process share.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class Job:
    key: str
    title: str
    work: Callable[..., Result]
    arguments: dict[str, Any]
    result_file: Path  # written last, so it marks the job as done
    needs: tuple["Job", ...] = ()
    networks: list[Any] = field(default_factory=list)  # as the user named them
    shared: list[str] = field(default_factory=list)  # settings that other jobs use
    # The study's methods and learners. Sending them to a worker imports the networks they define.
    definers: list[Any] = field(default_factory=list)
    point: dict[str, Any] = field(default_factory=dict)  # the swept values that it depends on

    @property
    def label(self) -> str:
        return f"{self.title} at {in_words(self.point)}" if self.point else self.title

    @property
    def folder(self) -> Path | None:
        return self.arguments.get("out")

    def moved(self, root: Path, new_root: Path) -> "Job":
        assert self.folder is not None
        out, file = (new_root / each.relative_to(root) for each in (self.folder, self.result_file))
        return replace(self, arguments={**self.arguments, "out": out}, result_file=file)

    def stored_result(self) -> Result | None:
        try:
            result = read_json(self.result_file)
            if self.folder is None:
                return result
            finished = read_manifest(self.folder)["result"]
            digest = folder_digest(self.folder)
        except OnlookerError:
            return None
        if finished is None:
            return None
        if "digest" in result:
            is_same = result["digest"] == digest
        elif "curve" in result:  # format version 1 kept no digest, but it kept these numbers
            has_log = (self.folder / LOG_FILE).exists()
            is_same = not has_log or result["curve"] == _curve(self.folder)
        else:
            is_same = all(result.get(name, value) == value for name, value in finished.items())
        # Doing the job again would overwrite whatever the user has put there.
        if not is_same:
            raise OnlookerError(
                f"{self.folder} was changed after this work made it, so the results that rest on "
                "it no longer hold. Move it away to have it made again, or pass --force."
            )
        return {**result, "digest": digest}

    def still_holds(self, stored: Result, results: Mapping["Job", Result]) -> bool:
        if not all(need in results for need in self.needs):
            return False
        inputs = [results[need]["digest"] for need in self.needs]
        return stored.get("made_from", inputs) == inputs


def perform(job: Job, threads: int) -> Result:
    """Do a job from its start, so that an interrupted one gives the same numbers as any other."""
    job.result_file.parent.mkdir(parents=True, exist_ok=True)
    job.result_file.unlink(missing_ok=True)
    arguments = {**job.arguments, "threads": threads}
    if job.work in (demonstrate, train, offline, score) or "expert" in arguments:
        arguments["network"] = [LOADED, *job.networks]
    with _ONE_AT_A_TIME, used_elsewhere(job.shared):
        result = job.work(**arguments)
    result["made_from"] = [folder_digest(need.folder) for need in job.needs if need.folder]
    if job.folder:
        result["digest"] = folder_digest(job.folder)
    write_json(job.result_file, result)
    return result


def perform_elsewhere(job: Job, threads: int) -> tuple[Result, list[str]]:
    """With the job's warnings, which nobody reads in another process."""
    with collecting_warnings(quiet=True) as warnings:
        # The plan has announced each transfer once.
        warnings.addFilter(lambda record: record.name != transfer_log.name)
        return perform(job, threads), warnings.messages


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, OnlookerError) else f"{type(error).__name__}: {error}"


def record(**arguments: Any) -> Result:
    pipeline.record(**arguments, force=True)
    return {"curve": _curve(arguments["out"])}


def demonstrate(**arguments: Any) -> Result:
    return pipeline.record(**arguments, force=True)


def train(**arguments: Any) -> Result:
    pipeline.train(**arguments, force=True)
    return {"curve": _curve(arguments["out"])}


def offline(**arguments: Any) -> Result:
    settings = {"estimator": "none", **arguments.pop("settings")}  # a study measures the return
    return improve_offline(**arguments, settings=settings, force=True)


def recover(**arguments: Any) -> Result:
    """With what the report draws: segment sums where the demos have rewards, and a heat map."""
    result = recovery.recover(**arguments, force=True)
    return result | read_json(arguments["out"] / recovery.FIGURES_FILE)


def score(
    task: TaskSource,
    policy: Path | str | None,
    episodes: int,
    seed: int,
    settings: dict[str, Any],
    threads: int,
    network: Network,
    trust_pickle: bool = False,
    at_random: bool = False,
    stage: int | None = None,
) -> Result:
    """Sampled and deterministic episodes of a policy; without one, of idle or random actions."""
    played, runtime = Task.of(task, *configure(settings, TaskSettings)), Runtime(seed, threads)
    if policy is None:
        actor = (
            random_actor(played.action_space, seed)
            if at_random
            else idle_actor(played.action_space)
        )
        assert actor is not None
        sampled = deterministic = run_episodes(played, actor, episodes, runtime)
    else:
        policy = policy if stage is None else stage_folders(Path(policy))[stage]
        loaded = open_policy(policy, played, trust_pickle, network)
        sampled = run_episodes(played, loaded.actor(True, seed), episodes, runtime)
        deterministic = run_episodes(played, loaded.actor(), episodes, runtime)
    return {
        **sampled.summary(),
        "returns": sampled.returns.tolist(),
        "score": float(deterministic.returns.mean()),
    }


def score_log(demos: Path, task: TaskSource, settings: dict[str, Any], threads: int) -> Result:
    """The agent of a log without a policy: the episodes that ended in its last stage."""
    returns, lengths = last_episodes(load_demos(demos, task=task, settings=settings))
    return {
        "mean_return": float(returns.mean()),
        "returns": returns.tolist(),
        "return_interval": mean_interval(returns),
        "mean_length": float(lengths.mean()),
        "mean_distance": None,
        "distance_kind": None,
        "score": None,
    }


def _curve(folder: Path) -> dict[str, list]:
    rows = list(csv.DictReader((folder / LOG_FILE).read_text("utf-8").splitlines()))
    return {
        "steps": [int(row["steps"]) for row in rows],
        "true_return": [float(row["true_return"]) if row["true_return"] else None for row in rows],
    }
