"""Policies that can give several distinct actions in one state: a Gaussian mixture, and a flow."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax, logsumexp

from ...demos.spaces import width
from ..accel.network import Network
from .action_units import ActionUnits
from .networks import network_for
from .normalizer import Normalizer
from .policy import Policy

LOG_STD_RANGE = -4.0, 2.0  # of a component, in standard deviations of the demos' actions
_CANDIDATES = 16  # samples of a flow, among which the likeliest action is sought


class GenerativePolicy(Policy):
    """Its network works on actions in `units`. `size` counts components, or a flow's steps."""

    model: ClassVar[str]
    has_likelihood = False

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        network: Network,
        normalizer: Normalizer,
        units: ActionUnits,
        size: int,
    ) -> None:
        super().__init__(observation_space, action_space, network, normalizer)
        self.units, self.size = units, size

    @classmethod
    def shaped(
        cls, both: Sequence[spaces.Space], hidden: Sequence[int], units: ActionUnits, size: int
    ) -> Self:
        """With weights of zero, for `both` the spaces."""
        appended, outputs = cls._widths(width(both[1]), size)
        network = network_for(both[0], (*hidden, outputs), "relu", appended=appended)
        return cls(both[0], both[1], network, Normalizer.for_space(both[0]), units, size)

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], both: Sequence[spaces.Space]
    ) -> Self:
        units = ActionUnits(arrays["actions.center"], arrays["actions.scale"])
        if not 0 < header["size"] <= 1024 or max(header["sizes"]) > len(arrays["parameters"]):
            raise ValueError("its layers do not fit its weights")
        policy = cls.shaped(both, header["sizes"][1:-1], units, header["size"])
        policy.network.parameters[:] = arrays["parameters"]
        if not np.isfinite(policy.network.parameters).all():
            raise ValueError("its weights hold NaN or infinity")
        policy.normalizer = Normalizer.from_arrays(arrays, "observations")
        return policy

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        return arrays | self.units.state(), header | {"model": self.model, "size": self.size}

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"distribution": self.model}

    @staticmethod
    def _widths(numbers: int, size: int) -> tuple[int, int]:
        """The network's inputs beside the observation, and its outputs."""
        raise NotImplementedError


class MixturePolicy(GenerativePolicy):
    """A mixture density network (Bishop, 1994): for each component a logit, means and log_stds."""

    model = "mixture"
    has_likelihood = True

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        normal = rng.standard_normal((*shape, len(self.units.scale)))
        return np.concatenate([rng.gumbel(size=(*shape, self.size)), normal], axis=-1)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        logits, means, log_stds = self._components(observations)
        if noise is not None:
            logits = logits + noise[:, : self.size]
            means = means + np.exp(log_stds) * noise[:, None, self.size :]
        chosen = means[np.arange(len(means)), logits.argmax(axis=1)]
        return self.units.actions(chosen.astype(np.float32))

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        logits, means, log_stds = self._components(observations)
        z = (self.units.inverse.actions(actions)[:, None] - means) * np.exp(-log_stds)
        each = (-0.5 * z**2 - log_stds - 0.5 * math.log(2 * math.pi)).sum(axis=2)
        return logsumexp(each + log_softmax(logits, 1), axis=1) - np.log(self.units.scale).sum()

    def _components(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs = self.outputs(observations).reshape(len(observations), self.size, -1)
        means, log_stds = np.split(outputs[..., 1:], 2, axis=2)
        return outputs[..., 0], means, log_stds.clip(*LOG_STD_RANGE)

    @staticmethod
    def _widths(numbers: int, size: int) -> tuple[int, int]:
        return 0, size * (1 + 2 * numbers)


class FlowPolicy(GenerativePolicy):
    """Euler steps along a velocity v(s, a, t) carry noise at t = 0 to an action at t = 1."""

    model = "flow"

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, len(self.units.scale)), np.float32)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        inputs = self.normalizer(observations)
        found = self._likeliest(inputs) if noise is None else self._carried(inputs, noise)
        return self.units.actions(found)

    def _carried(self, inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        for step in range(self.size):
            time = np.full((len(inputs), 1), step / self.size)
            rows = np.hstack([inputs, actions, time], dtype=np.float32)
            actions = actions + self.network(rows) / self.size
        return actions

    def _likeliest(self, inputs: np.ndarray) -> np.ndarray:
        """Of some fixed samples, the one whose neighbours lie closest. Zero noise lies between."""
        half = self.noise(np.random.default_rng(0), _CANDIDATES // 2)
        starts = np.tile(np.vstack([half, -half]), (len(inputs), 1))
        found = self._carried(inputs.repeat(_CANDIDATES, axis=0), starts)
        found = found.reshape(len(inputs), _CANDIDATES, -1)
        distances = np.sort(np.linalg.norm(found[:, :, None] - found[:, None], axis=3), axis=2)
        nearest = distances[:, :, : _CANDIDATES // 2].sum(axis=2).argmin(axis=1)
        return found[np.arange(len(found)), nearest]

    @staticmethod
    def _widths(numbers: int, size: int) -> tuple[int, int]:
        return numbers + 1, numbers


HEADS: dict[str, type[GenerativePolicy]] = {"mixture": MixturePolicy, "flow": FlowPolicy}
