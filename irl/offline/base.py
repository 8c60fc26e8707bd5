"""What the offline methods share, and what the training needs from one at work. No torch."""

import math
from collections.abc import Mapping
from typing import Annotated, Protocol

import numpy as np
from annotated_types import Gt, Le

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..models.policy import Policy
from ..settings import Count, Discount, Layers, NonNegative, Positive, Tau, settings_class
from .problem import Problem, is_tabular

HeldOut = Annotated[float, Gt(0), Le(0.9)]


@settings_class
class CriticSettings:
    """Of KLAC and BOPAH."""

    gamma: Discount | None = None  # 0.99 if the data has terminating steps, and 0.96 if not
    n_steps: Count | None = None  # logged rewards in a critic's target; likewise 20 or 3
    learning_rate: Positive = 2e-3  # it falls linearly to zero, as the actor's does
    actor_learning_rate: Positive = 1e-3
    batch_size: Count = 256
    net_arch: Layers = (64, 64)  # of the critics, and of the policy
    n_critics: Count = 2
    tau: Tau = 0.02  # the share of V that its target takes each step
    pessimism: NonNegative = 1.0  # standard deviations of the ensemble that are taken off its mean
    lipschitz: Positive = 30.0  # a critic's gradient is penalised beyond this much for each input
    held_out: HeldOut = 0.2  # share of the episodes

    def problem(self, demos: Demos, seed: int) -> Problem:
        # A fall comes long after its cause. Where nothing falls, a short horizon has less noise.
        gamma, n_steps = (0.99, 20) if demos.terminated.any() else (0.96, 3)
        if is_tabular(demos):
            gamma, n_steps = 0.99, 1
        gamma = gamma if self.gamma is None else self.gamma
        return Problem.of(demos, self.held_out, seed, gamma, self.n_steps or n_steps)


@settings_class
class BaselineSettings:
    """Of IQL and TD3+BC."""

    gamma: Discount | None = None  # 0.98; if the data has terminating steps 0.99, for td3-bc 0.995
    n_steps: Count | None = None  # logged rewards in a critic's target; 1, for td3-bc up to 20
    learning_rate: Positive = 2e-3  # it falls linearly to zero, as the actor's does
    actor_learning_rate: Positive = 1e-3
    batch_size: Count = 256
    net_arch: Layers = (128, 128)  # of the critics, and of the policy
    n_critics: Count = 2
    tau: Tau = 0.02  # the share of a network that its target takes each step
    layer_norm: bool = True  # in the critics, whose values then stay bounded far from the data
    held_out: HeldOut = 0.2  # share of the episodes, which is left for the estimate

    def usual_horizon(self, can_end: bool) -> tuple[float, int]:
        """The defaults of `gamma` and `n_steps`."""
        return 0.99 if can_end else 0.98, 1

    def problem(self, demos: Demos, seed: int) -> Problem:
        gamma, n_steps = self.usual_horizon(bool(demos.terminated.any()))
        # A target that spans much of an episode values the logger's actions, and not the policy's.
        n_steps = min(n_steps, math.ceil(demos.steps / demos.episodes / 10))
        gamma = gamma if self.gamma is None else self.gamma
        return Problem.of(demos, self.held_out, seed, gamma, self.n_steps or n_steps)


NetworkSettings = CriticSettings | BaselineSettings


class Improver(Protocol):
    """What `start(problem, steps, seed)` of a method's settings returns."""

    @property
    def policy(self) -> Policy: ...

    def advance(self, first: int, last: int) -> Mapping[str, float | None]:
        """Take the steps after `first`, up to `last`. Returns kl_weight, kl and value."""

    def survey(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """The value of each raw observation and, where the method has one, its kl_weight."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint keeps. Writing into them restores it."""


class Diverged(OnlookerError):
    """Values have left the range that the rewards allow."""
