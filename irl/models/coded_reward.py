"""A reward of images that reads them through a fixed encoder."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...features import Transitions
from ..accel.network import Network
from .endings import Endings
from .linear_reward import LinearReward
from .networks import network_for
from .normalizer import Normalizer
from .reward import Contents, Reward, RewardInputs, action_rows


class Coder(NamedTuple):
    """From observations with images or graphs to a few numbers each, their code."""

    network: Network
    normalizer: Normalizer

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return self.network(self.normalizer.lazily(observations))

    def demos(self, demos: Demos) -> Demos:
        """With codes for observations. Most next observations are the following row's."""
        obs = self(demos.observations)
        next_obs, last = np.roll(obs, -1, axis=0), np.flatnonzero(~demos.continues)
        next_obs[last] = self(demos.select(last).next_observations)
        space = spaces.Box(-np.inf, np.inf, obs.shape[1:])
        return replace(demos, observations=obs, next_observations=next_obs, observation_space=space)


def code_features(steps: Transitions, action_space: spaces.Space) -> dict[str, np.ndarray]:
    """Of steps with codes: the next code, apart where it is terminal, and the action's cost."""
    codes, ends = steps.next_observations.T, steps.terminated
    features = {f"code[{i}]": code * ~ends for i, code in enumerate(codes)}
    features |= {f"terminal code[{i}]": code * ends for i, code in enumerate(codes)}
    actions = action_rows(action_space, steps.actions).T
    power = "²" * isinstance(action_space, spaces.Box)
    return features | {f"action[{i}]{power}": each**2 for i, each in enumerate(actions)}


class CodedReward(Reward):
    """A formula over the user's features or else over `code_features`, with endings by the code."""

    model = "coded"

    def __init__(self, inputs: RewardInputs, coder: Coder, formula: LinearReward) -> None:
        super().__init__(*inputs)
        self.coder, self.formula = coder, formula

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        codes = self.coder(steps.next_observations)
        coded = steps._replace(observations=codes, next_observations=codes)  # no term reads both
        if not self.feature_names:
            known = code_features(coded, self.action_space)
            features = np.column_stack([known[name] for name in self.formula.feature_names])
        values = self.formula.values(coded, sampled_actions, features)
        return self.with_endings(values + self.shift, steps)

    def contents(self) -> Contents:
        arrays, header = self.formula.contents()
        arrays = {f"formula.{name}": array for name, array in arrays.items()}
        arrays |= {"parameters": self.coder.network.parameters, **self.ending_arrays()}
        return arrays | self.coder.normalizer.arrays("rows"), {
            "inputs": self.inputs.to_json(),
            "sizes": self.coder.network.sizes[1:],
            "formula": header,
            "shift": self.shift,
        }

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        inputs = RewardInputs.from_json(header["inputs"])
        network = network_for(inputs.observation_space, header["sizes"], "tanh")
        network.parameters[:] = arrays["parameters"]
        own = {k.removeprefix("formula."): v for k, v in arrays.items() if k.startswith("formula.")}
        formula = LinearReward.from_contents(own, header["formula"])
        formula.endings = Endings.from_arrays(own)
        reward = cls(inputs, Coder(network, Normalizer.from_arrays(arrays, "rows")), formula)
        reward.shift = header["shift"]
        return reward
