"""The logarithm of a kernel density estimate over an expert's steps."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ...features import Transitions
from .network_reward import NetworkReward
from .normalizer import Normalizer
from .reward import Contents, Reward, RewardInputs

_TOLERANCE = 0.05  # of the density, which lets the tree skip far points


class DensityReward(Reward):
    """ln p(s′, a) + shift. Below `floor`, the least that the expert earns, it falls as a logarithm.

    The log-density itself falls with the square of the distance, and a beginner's worst steps
    would drown all the others.
    """

    model = "density"

    def __init__(
        self,
        inputs: RewardInputs,
        normalizer: Normalizer,
        points: np.ndarray,
        bandwidth: float,
        state_only: bool,
        floor: float,
    ) -> None:
        super().__init__(*inputs)
        self.normalizer, self.points, self.bandwidth = normalizer, points, bandwidth
        self.state_only, self.floor = state_only, floor

    def log_density(self, steps: Transitions) -> np.ndarray:
        rows = NetworkReward.rows(self.inputs, steps, None, self.state_only)
        return self._estimator.score_samples((rows - self.normalizer.mean) * self.normalizer.scale)

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        above = self.log_density(steps) - self.floor
        softened = np.where(above < 0, -np.log1p(np.abs(above)), above)
        return self.with_endings(softened + self.shift, steps)

    def contents(self) -> Contents:
        arrays = {"points": self.points, **self.normalizer.arrays("rows"), **self.ending_arrays()}
        own = {name: getattr(self, name) for name in ("bandwidth", "state_only", "floor", "shift")}
        return arrays, {"inputs": self.inputs.to_json(), **own}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        parts = RewardInputs.from_json(header["inputs"]), Normalizer.from_arrays(arrays, "rows")
        own = (header[name] for name in ("bandwidth", "state_only", "floor"))
        reward = cls(*parts, arrays["points"], *own)
        reward.shift = header["shift"]
        return reward

    @cached_property
    def _estimator(self) -> Any:
        from sklearn.neighbors import KernelDensity  # slow to import

        return KernelDensity(bandwidth=self.bandwidth, rtol=_TOLERANCE).fit(self.points)
