"""The mean of a few small networks over given features, or over the step itself."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...demos.frames import pieces
from ...demos.spaces import width
from ...features import Transitions
from ..accel.network import Network
from .networks import network_for
from .normalizer import MOST_NUMBERS, Normalizer
from .reward import Contents, Reward, RewardInputs, action_rows


class NetworkReward(Reward):
    """Shifted by a constant. Without `endings`, a terminating step earns zero."""

    model = "network"

    def __init__(
        self,
        inputs: RewardInputs,
        normalizer: Normalizer,
        networks: Sequence[Network],
        shift: float = 0.0,
        state_only: bool = False,
    ) -> None:
        super().__init__(*inputs)
        self.normalizer = normalizer
        self.networks = list(networks)
        self.shift = shift
        self.state_only = state_only

    @staticmethod
    def rows(
        inputs: RewardInputs, steps: Transitions, features: np.ndarray | None, state_only: bool
    ) -> np.ndarray:
        """The features if the reward has any; else the next observation, and perhaps the action."""
        if inputs.feature_names and features is not None:
            return features
        if state_only:
            return steps.next_observations.astype(np.float32)
        actions = action_rows(inputs.action_space, steps.actions)
        return np.hstack([steps.next_observations, actions], dtype=np.float32)

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        if self.feature_names or steps.next_observations.size <= MOST_NUMBERS:
            mean = self._mean(steps, features)
        else:  # images, which are large as floats
            parts = pieces(steps.next_observations)
            chosen = (Transitions._make([*(x[rows] for x in steps[:4]), {}]) for rows in parts)
            mean = np.concatenate([self._mean(each, None) for each in chosen])
        if self.endings is None:
            return np.where(steps.terminated, 0, mean + self.shift)
        return self.with_endings(mean + self.shift, steps)

    def _mean(self, steps: Transitions, features: np.ndarray | None) -> np.ndarray:
        rows = self.normalizer(self.rows(self.inputs, steps, features, self.state_only))
        return np.mean([network(rows)[:, 0] for network in self.networks], axis=0)

    def contents(self) -> Contents:
        parameters = np.stack([network.parameters for network in self.networks])
        arrays = {"parameters": parameters, **self.normalizer.arrays("rows")}
        return arrays | self.ending_arrays(), {
            "inputs": self.inputs.to_json(),
            "sizes": self.networks[0].sizes,
            "activation": self.networks[0].activation,
            "shift": self.shift,
            "state_only": self.state_only,
            **({"encoded": True} if self.networks[0].reserved else {}),
        }

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict) -> Self:
        inputs = RewardInputs.from_json(header["inputs"])
        normalizer = Normalizer.from_arrays(arrays, "rows")
        space, sizes, activation = inputs.observation_space, header["sizes"], header["activation"]
        first = Network(sizes, activation)
        if header.get("encoded"):
            first = network_for(
                space, sizes[1:], activation, 0, len(normalizer.mean) - width(space)
            )
        networks = [first.copy() for _ in arrays["parameters"]]
        for network, parameters in zip(networks, arrays["parameters"], strict=True):
            network.parameters[:] = parameters
        return cls(inputs, normalizer, networks, header["shift"], header.get("state_only", False))
