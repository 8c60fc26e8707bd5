"""A policy with a memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.spaces import action_width
from ..accel.network import Network
from .normalizer import Normalizer
from .policy import Head, Policy


class RecurrentPolicy(Policy):
    """Its network reads the observation and the previous action, which is zero at the start.

    A state is one row an episode: that action, coded as `encode` does, then the GRU's state.
    """

    network: Any  # an EncodedNetwork with a memory
    has_likelihood = False

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        network: Network,
        normalizer: Normalizer,
        head: Head,
    ) -> None:
        super().__init__(observation_space, action_space, network, normalizer)
        self.head = head

    def blank_state(self, count: int) -> np.ndarray:
        return np.zeros((count, action_width(self.action_space) + self.network.memory), np.float32)

    def remember(
        self, observations: np.ndarray, state: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The network's outputs, and the GRU's new state."""
        previous, memory = np.hsplit(state * ~starts[:, None], [action_width(self.action_space)])
        return self.network.step(np.hstack([self.normalizer(observations), previous]), memory)

    def step(
        self, observations: np.ndarray, noise: np.ndarray | None, state: Any, starts: Any
    ) -> tuple[np.ndarray, Any]:
        count = len(observations)
        known = self.blank_state(count) if state is None else state[0]
        starts = np.zeros(count, bool) if starts is None else np.asarray(starts, bool).ravel()
        outputs, memory = self.remember(observations, known, starts)
        if self.choices and noise is not None:
            outputs += noise
        actions = self.choices.best(outputs) if self.choices else self.head.actions(outputs, None)
        return actions, (np.hstack([self.encode(actions), memory]),)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.gumbel(size=(*shape, action_width(self.action_space)))

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """As at the start of an episode. `predict` and `actor` carry the memory along."""
        return self.step(observations, noise, None, None)[0]

    @property
    def encode(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.choices.one_hot if self.choices else self.head.unit

    def summary(self) -> dict[str, Any]:
        kind = "categorical" if self.choices else "deterministic"
        return {**super().summary(), "distribution": kind, "memory_units": self.network.memory}

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        return arrays, {**header, "head": self.head._asdict()}
