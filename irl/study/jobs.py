"""One piece of a study's work: what it needs, how it is done, and how it is known to be done."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.files import read_json, write_json
from ...demos.folders import read_manifest
from ...errors import OnlookerError
from .. import pipeline
from ..envs.actors import idle_actor
from ..envs.task import Task, TaskSettings
from ..learners.training import LOG_FILE
from ..loading import load_demos, open_policy
from ..offline.command import offline as improve_offline
from ..runtime import Runtime
from ..scoring.returns import run_episodes
from ..settings import configure

Result = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Job:
    key: str
    label: str
    work: Callable[..., Result]
    arguments: dict[str, Any]
    result_file: Path  # written last, so it marks the job as done
    needs: tuple["Job", ...] = ()

    @property
    def folder(self) -> Path | None:
        return self.arguments.get("out")

    def stored_result(self) -> Result | None:
        try:
            if self.folder and read_manifest(self.folder)["result"] is None:
                return None
            return read_json(self.result_file)
        except OnlookerError:
            return None


def perform(
    work: Callable[..., Result], arguments: dict[str, Any], result_file: Path, threads: int
) -> Result:
    """Do a job from its start, so that an interrupted one gives the same numbers as any other."""
    result = work(**arguments, threads=threads)
    result_file.parent.mkdir(parents=True, exist_ok=True)
    write_json(result_file, result)
    return result


def record(**arguments: Any) -> Result:
    pipeline.record(**arguments, force=True)
    return {"curve": _curve(arguments["out"])}


def train(**arguments: Any) -> Result:
    pipeline.train(**arguments, force=True)
    return {"curve": _curve(arguments["out"])}


def offline(**arguments: Any) -> Result:
    return improve_offline(**arguments, force=True)


def recover(**arguments: Any) -> Result:
    """With what the report draws: segment sums where the demos have rewards, and a heat map."""
    result = pipeline.recover(**arguments, force=True)
    return result | read_json(arguments["out"] / pipeline.FIGURES_FILE)


def score(
    task: str,
    policy: Path | None,
    episodes: int,
    seed: int,
    settings: dict[str, Any],
    threads: int,
    trust_pickle: bool = False,
) -> Result:
    """Sampled and deterministic episodes of a policy; without one, of doing nothing."""
    world, runtime = Task(task, *configure(settings, TaskSettings)), Runtime(seed, threads)
    if policy is None:
        actor = idle_actor(world.action_space)
        assert actor is not None
        sampled = deterministic = run_episodes(world, actor, episodes, runtime)
    else:
        loaded = open_policy(policy, world, trust_pickle)
        sampled = run_episodes(world, loaded.actor(True, seed), episodes, runtime)
        deterministic = run_episodes(world, loaded.actor(), episodes, runtime)
    return {
        **sampled.summary(),
        "returns": sampled.returns.tolist(),
        "score": float(deterministic.returns.mean()),
    }


def score_log(
    demos: Path, task: str, episodes: int, settings: dict[str, Any], threads: int
) -> Result:
    """The learner of a log without a policy: the episodes that ended in its last stage."""
    data = load_demos(demos, task=task, settings=settings)
    assert data.rewards is not None
    finished = np.unique(data.episode[data.ended])
    last = np.isin(finished, data.episode[data.ended & (data.stage == data.stage[data.ended][-1])])
    mean = float(data.episode_sums(data.rewards)[last].mean())
    return {
        "mean_return": mean,
        "returns": [mean] * episodes,
        "return_interval": None,
        "mean_length": float(data.episode_sums(np.ones(data.steps))[last].mean()),
        "mean_distance": None,
        "distance_kind": None,
        "score": None,
    }


def _curve(folder: Path) -> dict[str, list]:
    rows = list(csv.DictReader((folder / LOG_FILE).read_text().splitlines()))
    return {
        "steps": [int(row["steps"]) for row in rows],
        "true_return": [float(row["true_return"]) if row["true_return"] else None for row in rows],
    }
