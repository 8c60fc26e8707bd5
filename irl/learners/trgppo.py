"""Trust region-guided PPO (Wang, He, Tan and Gan, 2019).

PPO's fixed range lets an unlikely action gain only a fixed share of its small probability. Here
each sample's range is what a KL divergence of δ allows at its state, which is wider for those.
"""

from dataclasses import dataclass

import numpy as np

from ..envs.rollout import Rollout
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import check_positive
from .ppo import PPO, PPOAgent
from .trust_ranges import categorical_delta, categorical_ranges, gaussian_delta, gaussian_ranges


@dataclass(frozen=True, kw_only=True)
class TRGPPO(PPO):
    delta: float | None = None  # by default derived from clip_range

    def __post_init__(self) -> None:
        check_positive(self, ["delta"])
        super().__post_init__()

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "TRGPPOAgent":
        return TRGPPOAgent(self, task, runtime, init)


class TRGPPOAgent(PPOAgent):
    settings: TRGPPO

    def _clip_ranges(self, rollout: Rollout, old: np.ndarray, remaining: float) -> np.ndarray:
        settings, policy = self.settings, self.policy
        if policy.choices:
            actions = policy.choices.counts.prod(dtype=float)
            delta = settings.delta or categorical_delta(settings.clip_range, actions)
            ranges = categorical_ranges(old, delta)
        else:
            means = policy.outputs(rollout.transitions.observations)
            residuals = (rollout.sampled_actions - means) * np.exp(-policy.log_std)
            delta = settings.delta or gaussian_delta(settings.clip_range, means.shape[1])
            ranges = gaussian_ranges(residuals, delta)
        return 1 + (ranges - 1) * remaining if settings.decay_clip_range else ranges
