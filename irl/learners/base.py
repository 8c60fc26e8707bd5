"""What the recorder and the trainer need from a learning algorithm."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime

# The rewards that an agent learns from, one per row of the rollout.
Objective = Callable[[Rollout], np.ndarray]


class Agent(Protocol):
    """A learner at work on one task."""

    policy: Policy

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        """Act and learn for one update, with the share `remaining` of the budget still to come.

        Returns what happened, the rewards learned from, and figures for the log.
        """

    def state(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs to continue."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class Learner(Protocol):
    """The settings of a learning algorithm."""

    @property
    def n_envs(self) -> int: ...

    @property
    def update_steps(self) -> int:
        """Environment steps in one `Agent.advance`."""

    @property
    def steps_per_stage(self) -> int:
        """A whole number of updates."""

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> Agent: ...


def whole_stages(steps: int, learner: Learner) -> int:
    """`steps` rounded up."""
    return -(-steps // learner.steps_per_stage) * learner.steps_per_stage
