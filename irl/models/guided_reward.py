"""A reward that also values acting as a given policy does, where the reward itself is high."""

import copy
from typing import Any, Self

import numpy as np

from ...demos.spaces import clip_actions
from ...features import Transitions
from .linear_reward import LinearReward
from .network_reward import NetworkReward
from .policy import Policy
from .policy_files import policy_from_contents
from .residual_reward import action_likeness
from .reward import Contents, Reward

_BASES: dict[str, Any] = {cls.model: cls for cls in (LinearReward, NetworkReward)}
_OF_BASE = "base."


class GuidedReward(Reward):
    """x + weight · clip(x, 0, 1) · likeness(a, guide(s)) + shift.

    x is `base`, scaled to be 0 at `low` and 1 at `high`. The factor keeps an agent from resting
    where the guide is easy to copy, such as on its back. `likeness` lies between 0 and 1.
    """

    model = "guided"

    def __init__(self, base: Reward, low: float, high: float, guide: Policy, weight: float) -> None:
        super().__init__(*base.inputs)
        self.base = copy.copy(base)
        self.base.endings, self.feature_map = None, base.feature_map
        self.low, self.high, self.guide, self.weight = low, high, guide, weight

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        ongoing = steps._replace(terminated=np.zeros_like(steps.terminated))
        x = (self.base.values(ongoing, sampled_actions, features) - self.low) / (
            self.high - self.low
        )
        # A mean beyond the bounds stands for the bound, which any learner can reach.
        target = clip_actions(self.action_space, self.guide.act(steps.observations))
        likeness = action_likeness(self.guide, steps.observations, sampled_actions, target)
        return self.with_endings(x + self.weight * x.clip(0, 1) * likeness + self.shift, steps)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"base": self.base.model, "guidance": self.weight}

    def contents(self) -> Contents:
        (arrays, header), (network, guide) = self.base.contents(), self.guide.contents()
        arrays = {_OF_BASE + name: array for name, array in arrays.items()}
        own = {name: getattr(self, name) for name in ("low", "high", "weight", "shift")}
        parts = {"base": header | {"model": self.base.model}, "guide": guide}
        return network | arrays | self.ending_arrays(), own | parts

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        own = {k.removeprefix(_OF_BASE): v for k, v in arrays.items() if k.startswith(_OF_BASE)}
        base = _BASES[header["base"]["model"]].from_contents(own, header["base"])
        guide = policy_from_contents(arrays, header["guide"])
        if not header["high"] > header["low"]:
            raise ValueError("its scale is empty")
        reward = cls(base, header["low"], header["high"], guide, header["weight"])
        reward.shift = header["shift"]
        return reward
