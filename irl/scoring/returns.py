"""Playing whole episodes, and what they come to."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...features.rbf import OFFSET
from ..envs.actors import Actor
from ..envs.rollout import Rollout, play
from ..envs.task import Task
from ..live_log import timed
from ..models.policy import Policy
from ..runtime import Runtime
from .intervals import mean_interval

DEFAULT_EPISODES = 20

log = logging.getLogger(__name__)


class Episodes(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray
    distances: np.ndarray  # NaN where the task has none
    distance_kind: str | None
    terminated: np.ndarray
    successes: np.ndarray | None  # where the task's info says

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.returns),
            "mean_return": float(self.returns.mean()),
            "return_interval": mean_interval(self.returns),
            "mean_length": float(self.lengths.mean()),
            "success_rate": None if self.successes is None else float(self.successes.mean()),
            "mean_distance": float(self.distances.mean()) if self.distance_kind else None,
            "distance_kind": self.distance_kind,
        }


def run_episodes(task: Task, actor: Actor, count: int, runtime: Runtime) -> Episodes:
    returns, lengths, distances = np.zeros(count), np.zeros(count), np.full(count, np.nan)
    kind, terminated, successes = None, np.zeros(count, bool), None
    for rollout, wanted in play(task, actor, count, runtime, "Evaluating"):
        returns += np.bincount(rollout.episode[wanted], rollout.true_rewards[wanted], count)
        lengths += np.bincount(rollout.episode[wanted], minlength=count)
        terminated[rollout.episode[wanted & rollout.transitions.terminated]] = True
        if (succeeded := succeeding_steps(rollout)) is not None:
            successes = np.zeros(count, bool) if successes is None else successes
            successes[rollout.episode[wanted & succeeded]] = True
        if measured := _distance(task, rollout):
            kind, last = measured[0], wanted & rollout.ended
            distances[rollout.episode[last]] = measured[1][last]
    kind = kind if np.isfinite(distances).all() else None
    return Episodes(returns, lengths, distances, kind, terminated, successes)


def succeeding_steps(rollout: Rollout) -> np.ndarray | None:
    """`is_success` counts at an episode's end, as in Stable-Baselines3; `success` at any step."""
    info = rollout.transitions.info
    if "is_success" in info:
        return (info["is_success"] > 0) & rollout.ended
    return info["success"] > 0 if "success" in info else None


def warn_if_deterministic(policy: Policy) -> None:
    """For a user who asks for sampled actions."""
    if policy.summary().get("distribution") == "deterministic":
        log.warning("This policy does not sample its actions, so --stochastic has no effect.")


def normalized_score(value: float, random: float, expert: float) -> float | None:
    """0 for a random policy and 1 for the expert; None for an expert that is no better."""
    return (value - random) / (expert - random) if expert > random else None


def _distance(task: Task, rollout: Rollout) -> tuple[str, np.ndarray] | None:
    steps = rollout.transitions
    if task.kind == "ReacherEnv":
        return "to target", np.linalg.norm(steps.next_observations[:, OFFSET], axis=1)
    if "x_position" in steps.info:
        return "travelled", steps.info["x_position"]
    return None


def scorer(task: Task, episodes: int, runtime: Runtime) -> Callable[[Policy], float]:
    """A policy's mean return with its likeliest actions, for the log of a training."""

    def score(policy: Policy) -> float:
        with timed("evaluation"):
            return float(run_episodes(task, policy.actor(), episodes, runtime).returns.mean())

    return score
