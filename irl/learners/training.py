"""Training stage by stage, with the log and checkpoint that `record` and `train` share."""

import csv
import io
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...demos.files import read_arrays, reading, write_arrays, write_bytes
from ...errors import OnlookerError
from ..envs.rollout import Rollout, Runner, join_rows
from ..envs.task import Task
from ..live_log import log_row, save_live_log
from ..models.policy import Policy
from ..runtime import Runtime, limit_threads, progress
from ..settings import Count, settings_class
from .base import Learner, Objective, whole_stages

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.csv"
_OTHERS = "others:"
_MOST_ROWS = 16  # of the log, for one stage
_EPISODE_METRICS = ("true_return", "length", "recovered_return")
_OF_RETURNS: dict[str, Callable] = {
    "true_return_median": np.median,
    "true_return_min": np.min,
    "true_return_max": np.max,
}


@settings_class
class EvaluationSettings:
    eval_freq: Count | None = None  # steps between deterministic evaluations, which are only logged
    n_eval_episodes: Count = 10


class Stage(NamedTuple):
    policy: Policy  # as it was when the stage began
    rollouts: list[Rollout]


@dataclass
class Training:
    task: Task
    learner: Learner
    runtime: Runtime
    objective: Objective
    steps: int
    init: Policy | None = None
    eval_freq: int | None = None
    evaluate: Callable[[Policy], float] | None = None
    is_live: bool = False  # its rows are those of the command's own log

    def __post_init__(self) -> None:
        self.steps = whole_stages(self.steps, self.learner)
        if fit := getattr(self.learner, "for_budget", None):
            self.learner = fit(self.steps)
        if (wait := getattr(self.learner, "learning_starts", 0)) > self.steps:
            raise OnlookerError(
                f"With learning_starts={wait}, nothing would be learned in {self.steps} steps. "
                "Lower it, or raise --steps."
            )
        self.agent = self.learner.start(self.task, self.runtime, self.init)
        if hasattr(self.agent, "set_budget"):
            self.agent.set_budget(self.steps)
        self.log: list[dict[str, Any]] = []
        self._next_episode = 0

    @property
    def steps_done(self) -> int:
        return self.log[-1]["steps"] if self.log else 0

    @property
    def stages_done(self) -> int:
        return self.steps_done // self.learner.steps_per_stage

    def stages(self, label: str) -> Generator[Stage, None, None]:
        """Train the stages that remain. After a restore, the environments start new episodes."""
        learner, runtime = self.learner, self.runtime
        seed = np.random.SeedSequence(runtime.seed, spawn_key=(self.steps_done,))
        left = self.steps - self.steps_done
        runner = Runner(self.task, learner.n_envs, seed, runtime.threads, self._next_episode, left)
        open_sums = np.zeros((learner.n_envs, len(_EPISODE_METRICS)))
        # The cores go to the simulator and to the two networks, not to small matrix products.
        with limit_threads(1), runner, ExitStack() as stack:
            advance = stack.enter_context(progress(label, self.steps, self.steps_done))
            stack.callback(getattr(self.agent, "close", lambda: None))
            while self.steps_done < self.steps:
                stage = Stage(self.agent.policy.copy(), [])
                updates = learner.steps_per_stage // learner.update_steps
                for group in np.array_split(range(updates), min(updates, _MOST_ROWS)):
                    rollout, rewards, metrics = self._advance(runner, len(group))
                    self._note(rollout, _finished_episodes(rollout, rewards, open_sums), metrics)
                    stage.rollouts.append(rollout)
                    advance(len(rollout))
                yield stage

    def follow(self, earlier: "Training") -> None:
        """Go on with the steps that remain after `earlier`, with this training's own agent."""
        self.log, self._next_episode = [*earlier.log], earlier._next_episode

    def write_checkpoint(self, folder: Path, others: dict[str, np.ndarray] | None = None) -> None:
        """With the state of `others` that change in the training, such as a discriminator."""
        header = {"log": self.log, "next_episode": self._next_episode}
        beside = {_OTHERS + name: array for name, array in (others or {}).items()}
        write_arrays(folder / CHECKPOINT_FILE, self.agent.state() | beside, header)

    def restore(self, folder: Path) -> dict[str, np.ndarray]:
        """Returns the state of the others."""
        with reading(folder / CHECKPOINT_FILE):
            state, header = read_arrays(folder / CHECKPOINT_FILE)
            names = [name for name in state if name.startswith(_OTHERS)]
            others = {name.removeprefix(_OTHERS): state.pop(name) for name in names}
            self.agent.restore(state)
            self.log, self._next_episode = header["log"], header["next_episode"]
        return others

    def write_log(self, folder: Path) -> None:
        write_log(folder, self.log)

    def summary(self) -> dict[str, Any]:
        return {
            "steps": self.steps_done,
            "stages": self.stages_done,
            **{f"final_{name}": self.log[-1][name] for name in _EPISODE_METRICS},
        }

    def _advance(
        self, runner: Runner, updates: int
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        """Several updates as one, with the metrics of the last."""
        done = self.steps_done + self.learner.update_steps * np.arange(updates)
        outcomes = [
            self.agent.advance(runner, self.objective, remaining)
            for remaining in (1 - done / self.steps).tolist()
        ]
        rollouts, rewards, metrics = zip(*outcomes, strict=True)
        return Rollout.joined(rollouts), join_rows(rewards, runner.n_envs), metrics[-1]

    def _note(self, rollout: Rollout, episodes: np.ndarray, metrics: dict[str, float]) -> None:
        before = self.steps_done
        if len(episodes):
            means = dict(zip(_EPISODE_METRICS, episodes.mean(axis=0).tolist(), strict=True))
        else:
            means = {name: self.log[-1][name] if self.log else None for name in _EPISODE_METRICS}
        row = {"steps": before + len(rollout), "episodes": len(episodes), **means, **metrics}
        for name, summary in _OF_RETURNS.items():
            earlier = self.log[-1].get(name) if self.log else None
            row[name] = float(summary(episodes[:, 0])) if len(episodes) else earlier
        if self.eval_freq and self.evaluate:
            due = (before + len(rollout)) // self.eval_freq > before // self.eval_freq
            row["eval_return"] = self.evaluate(self.agent.policy) if due else None
        self.log.append(row)
        if self.is_live:
            log_row(row)
        self._next_episode = max(self._next_episode, int(rollout.episode.max()) + 1)


def write_log(folder: Path, rows: list[dict[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(folder / LOG_FILE, text.getvalue().encode())
    save_live_log()


def _finished_episodes(rollout: Rollout, rewards: np.ndarray, open_sums: np.ndarray) -> np.ndarray:
    """The metrics of each episode that ended here. `open_sums` carries the others onward."""
    per_step = np.stack([rollout.true_rewards, np.ones(len(rollout)), rewards], axis=1)
    totals = per_step.reshape(rollout.n_envs, -1, per_step.shape[1]).cumsum(axis=1)
    totals += open_sums[:, None]
    finished = []
    for env, ended in enumerate(rollout.ended.reshape(rollout.n_envs, -1)):
        marks = np.vstack([np.zeros(per_step.shape[1]), totals[env, ended]])
        finished.append(np.diff(marks, axis=0))
        open_sums[env] = totals[env, -1] - marks[-1]
    return np.concatenate(finished)
