"""Choosing among policies with no reward, by how much they behave like the expert."""

from dataclasses import replace

import numpy as np

from ....demos.demos import Demos
from ...models.normalizer import Normalizer
from ...models.policy import Policy
from ...scoring.behaviour import Scale, horizon
from ..base import Simulator

_EPISODES = 10  # of each policy


class Resemblance:
    """The likeness of a policy's states to the expert's, plus the ratio of their episode lengths.

    Each part is at most 1.
    """

    def __init__(self, expert: Demos, simulator: Simulator) -> None:
        self._simulator, self._limit = simulator, simulator.task.time_limit
        expert = replace(expert, stage=np.zeros_like(expert.stage))
        self._scale = Scale.of(expert, simulator.rollout(episodes=_EPISODES), [], self._limit)
        self._horizon = horizon(expert, self._limit)

    def __call__(self, policy: Policy) -> tuple[float, int]:
        """With the steps that it took to measure."""
        steps = self._simulator.rollout(policy, episodes=_EPISODES, stochastic=False)
        ratio = horizon(steps, self._limit) / self._horizon
        return self._scale.likeness(steps) + min(ratio, 1 / ratio), steps.steps


class MostAlike:
    """Keeps the best of the built-in policies that it is shown, through checkpoints too."""

    def __init__(self, resemblance: Resemblance, first: Policy) -> None:
        self._resemblance, self.policy = resemblance, first.copy()
        self.metrics: list[dict[str, float]] = []
        self.steps, self._best = 0, -np.inf

    def consider(self, policy: Policy) -> None:
        score, steps = self._resemblance(policy)
        self.metrics.append({"resemblance": score})
        self.steps += steps
        if score >= self._best:
            self.policy, self._best = policy.copy(), score

    def state(self) -> dict[str, np.ndarray]:
        return {
            "best": np.array([self._best]),
            "steps": np.array([self.steps]),
            "parameters": self.policy.network.parameters,
            **self.policy.normalizer.arrays("observations"),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._best, self.steps = state["best"].item(), state["steps"].item()
        self.policy.network.parameters[:] = state["parameters"]
        self.policy.normalizer = Normalizer.from_arrays(state, "observations")
