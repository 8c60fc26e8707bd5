"""A reward for the progress that a step makes, by a network that values states."""

import copy
from typing import Self

import numpy as np

from ...features import Transitions
from .network_reward import NetworkReward
from .reward import Contents, Reward


class ProgressReward(Reward):
    """scale · (Φ(s′) − Φ(s)), where `potential` reads nothing but the state.

    Standing still earns zero anywhere, so a failure costs an agent no more than its own value.
    """

    model = "progress"

    def __init__(self, potential: NetworkReward, scale: float) -> None:
        super().__init__(*potential.inputs)
        self.potential, self.scale = copy.copy(potential), scale
        self.potential.endings = None

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        ongoing = steps._replace(terminated=np.zeros_like(steps.terminated))
        before, after = (
            self.potential.values(ongoing._replace(next_observations=each), sampled_actions, None)
            for each in (steps.observations, steps.next_observations)
        )
        return self.with_endings(self.scale * (after - before) + self.shift, steps)

    def contents(self) -> Contents:
        arrays, header = self.potential.contents()
        own = {"potential": header, "scale": self.scale, "shift": self.shift}
        return arrays | self.ending_arrays(), own

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict) -> Self:
        reward = cls(NetworkReward.from_contents(arrays, header["potential"]), header["scale"])
        reward.shift = header["shift"]
        return reward
