"""Trust region-guided PPO (Wang, He, Tan and Gan, 2019).

PPO's fixed range lets an unlikely action gain only a fixed share of its small probability. Here
each sample's range is what a KL divergence of δ allows at its state, which is wider for those.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import OnlookerError
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import Positive, settings_class, warn_unused
from .base import fields_from, part_of
from .ppo import PPO, PPOAgent
from .trust_ranges import categorical_delta, categorical_ranges, gaussian_delta, gaussian_ranges


@settings_class
@fields_from(PPO)
class TRGPPO:
    delta: Positive | None = None  # by default derived from clip_range

    def __post_init__(self) -> None:
        part_of(self, PPO)  # which checks its own

    @property
    def ppo(self) -> PPO:
        return part_of(self, PPO)

    @property
    def update_steps(self) -> int:
        return self.ppo.update_steps

    @property
    def steps_per_stage(self) -> int:
        return self.ppo.steps_per_stage

    def clip_ranges(
        self, policy: Policy, obs: np.ndarray, actions: np.ndarray, log_probs: np.ndarray
    ) -> np.ndarray:
        if policy.choices:
            count = policy.choices.counts.prod(dtype=float)
            delta = self.delta or categorical_delta(self.ppo.clip_range, count)
            return categorical_ranges(log_probs, delta)
        delta = self.delta or gaussian_delta(self.ppo.clip_range, actions.shape[1])
        return gaussian_ranges(policy.residuals(obs, actions), delta)

    def for_budget(self, steps: int) -> "TRGPPO":
        changes: dict[str, Any] = {"critic_warmup": self.ppo.for_budget(steps).critic_warmup}
        return replace(self, **changes)

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> PPOAgent:
        if self.delta:
            warn_unused(self, ["clip_range"], "once delta is given")
        agent = PPOAgent(self.ppo, task, runtime, init, self.clip_ranges)
        if not (agent.policy.discrete or agent.policy.gaussian):
            raise OnlookerError(
                "trgppo solves its clip ranges for Gaussians and choices alone. Have the network "
                "return a Normal, or use --learner ppo."
            )
        return agent
