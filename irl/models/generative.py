"""Policies that can give several distinct actions in one state: a Gaussian mixture, and a flow."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax, logsumexp

from ...demos.spaces import width
from ..accel.network import Network
from .action_units import ActionUnits
from .networks import network_for
from .normalizer import Normalizer
from .policy import Policy, cannot_train

LOG_STD_RANGE = -4.0, 2.0  # of a component, in standard deviations of the demos' actions
_CANDIDATES = 16  # samples of a flow, among which the likeliest action is sought


class Mixture(NamedTuple):
    """A mixture density network (Bishop, 1994): for each component a logit, means and log_stds."""

    numbers: int  # in an action
    size: int  # components

    @property
    def widths(self) -> tuple[int, int]:
        """The network's inputs beside the observation, and its outputs."""
        return 0, self.size * (1 + 2 * self.numbers)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        normal = rng.standard_normal((*shape, self.numbers))
        return np.concatenate([rng.gumbel(size=(*shape, self.size)), normal], axis=-1)

    def act(self, network: Network, inputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        logits, means, log_stds = self._components(network(inputs))
        if noise is not None:
            logits = logits + noise[:, : self.size]
            means = means + np.exp(log_stds) * noise[:, None, self.size :]
        return means[np.arange(len(means)), logits.argmax(axis=1)].astype(np.float32)

    def log_density(self, outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        logits, means, log_stds = self._components(outputs)
        z = (actions[:, None] - means) * np.exp(-log_stds)
        each = (-0.5 * z**2 - log_stds - 0.5 * math.log(2 * math.pi)).sum(axis=2)
        return logsumexp(each + log_softmax(logits, 1), axis=1)

    def _components(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs = outputs.reshape(len(outputs), self.size, -1)
        means, log_stds = np.split(outputs[..., 1:], 2, axis=2)
        return outputs[..., 0], means, log_stds.clip(*LOG_STD_RANGE)


class Flow(NamedTuple):
    """Euler steps along a velocity v(s, a, t) carry noise at t = 0 to an action at t = 1."""

    numbers: int
    size: int  # steps

    @property
    def widths(self) -> tuple[int, int]:
        return self.numbers + 1, self.numbers

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, self.numbers), np.float32)

    def act(self, network: Network, inputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is None:
            return self._likeliest(network, inputs)
        actions = noise
        for step in range(self.size):
            time = np.full((len(inputs), 1), step / self.size)
            rows = np.hstack([inputs, actions, time], dtype=np.float32)
            actions = actions + network(rows) / self.size
        return actions

    def _likeliest(self, network: Network, inputs: np.ndarray) -> np.ndarray:
        """Of some fixed samples, the one whose neighbours lie closest. Zero noise lies between."""
        half = self.noise(np.random.default_rng(0), _CANDIDATES // 2)
        starts = np.tile(np.vstack([half, -half]), (len(inputs), 1))
        found = self.act(network, inputs.repeat(_CANDIDATES, axis=0), starts)
        found = found.reshape(len(inputs), _CANDIDATES, -1)
        distances = np.sort(np.linalg.norm(found[:, :, None] - found[:, None], axis=3), axis=2)
        nearest = distances[:, :, : _CANDIDATES // 2].sum(axis=2).argmin(axis=1)
        return found[np.arange(len(found)), nearest]


HEADS: dict[str, type[Mixture | Flow]] = {"mixture": Mixture, "flow": Flow}


class GenerativePolicy(Policy):
    """Its network works on actions in `units`, and starts with weights of zero."""

    def __init__(
        self,
        both: Sequence[spaces.Space],
        hidden: Sequence[int],
        units: ActionUnits,
        model: str,
        size: int,
    ) -> None:
        self.model, self.units = model, units
        self.generator = HEADS[model](width(both[1]), size)
        self.has_likelihood = isinstance(self.generator, Mixture)
        appended, outputs = self.generator.widths
        network = network_for(both[0], (*hidden, outputs), "relu", appended=appended)
        super().__init__(both[0], both[1], network, Normalizer.for_space(both[0]))

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], both: Sequence[spaces.Space]
    ) -> "GenerativePolicy":
        units = ActionUnits(arrays["actions.center"], arrays["actions.scale"])
        if not 0 < header["size"] <= 1024 or max(header["sizes"]) > len(arrays["parameters"]):
            raise ValueError("its layers do not fit its weights")
        policy = cls(both, header["sizes"][1:-1], units, header["model"], header["size"])
        policy.network.parameters[:] = arrays["parameters"]
        if not np.isfinite(policy.network.parameters).all():
            raise ValueError("its weights hold NaN or infinity")
        policy.normalizer = Normalizer.from_arrays(arrays, "observations")
        return policy

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return self.generator.noise(rng, *shape)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        inputs = self.normalizer(observations)
        return self.units.actions(self.generator.act(self.network, inputs, noise))

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if not isinstance(self.generator, Mixture):
            raise cannot_train()
        scaled = self.units.inverse.actions(actions)
        log_density = self.generator.log_density(self.outputs(observations), scaled)
        return log_density - np.log(self.units.scale).sum()

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        own = {"model": self.model, "size": self.generator.size}
        return arrays | self.units.state(), header | own

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"distribution": self.model}
