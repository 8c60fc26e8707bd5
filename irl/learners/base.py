"""What the recorder and the trainer need from a learning algorithm."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...errors import OnlookerError, unknown
from ..accel.network import ACTIVATIONS
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_layers, check_positive, check_range

STAGE_STEPS = 16_384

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


@dataclass(frozen=True, kw_only=True)
class SharedSettings:
    """The settings that all our learners with networks have."""

    n_envs: int = 16
    stage_steps: int | None = None  # by default 16,384, rounded up to whole updates
    learning_rate: float = 1e-3
    decay_learning_rate: bool = True  # linearly, to zero at the end of the budget
    gamma: float = 0.99
    net_arch: tuple[int, ...] = (64, 64)  # hidden layers of actor and critic
    activation: str = "tanh"
    norm_obs: bool = True
    norm_reward: bool = True  # divide rewards by the running spread of the discounted return

    def __post_init__(self) -> None:
        check_positive(self, ["n_envs", "stage_steps"])
        check_range(self, ["learning_rate"], 0)
        check_range(self, ["gamma"], 0, 1)
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        check_layers(self)
        if self.steps_per_stage % self.update_steps:
            raise OnlookerError(
                f"stage_steps={self.stage_steps} is not a whole number of updates. "
                f"Choose a multiple of {self.update_steps if self.steps_per_env else self.n_envs}."
            )

    @property
    def steps_per_env(self) -> int | None:
        """In one update. With None, one update fills a stage."""
        raise NotImplementedError

    @property
    def update_steps(self) -> int:
        filling = math.ceil((self.stage_steps or STAGE_STEPS) / self.n_envs)
        return self.n_envs * (self.steps_per_env or filling)

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or math.ceil(STAGE_STEPS / self.update_steps) * self.update_steps

    def rate(self, remaining: float) -> float:
        return self.learning_rate * (remaining if self.decay_learning_rate else 1.0)


def diverged(settings: object) -> OnlookerError:
    name = type(settings).__name__
    return OnlookerError(f"{name} diverged to NaN. Lower learning_rate, or rescale the reward.")


def check_on_cpu(settings: object, runtime: Runtime) -> None:
    if runtime.device != "cpu":
        raise OnlookerError(f"{type(settings).__name__} runs on the CPU alone. Drop --device.")


def whole_stages(steps: int, learner: Learner) -> int:
    """`steps` rounded up."""
    return -(-steps // learner.steps_per_stage) * learner.steps_per_stage
