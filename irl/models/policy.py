"""Gaussian and categorical policies."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax

from ...demos.origin import Origin
from ...demos.spaces import (
    Choices,
    action_width,
    clip_actions,
    column_order,
    describe,
    flatten,
    is_single,
    space_to_json,
)
from ...errors import OnlookerError
from ..accel.network import Network
from .networks import network_for
from .normalizer import Normalizer

_SAC_LOG_STD = (-20, 2)


class Policy:
    """A network from standardised observations to a Gaussian's mean or to logits.

    The Gaussian's log standard deviations do not depend on the state; they are the network's
    extra parameters. Methods other than `predict` take flat raw observations, shape (N, width).
    """

    origin = Origin()
    storable = True  # a file can hold it
    has_likelihood = True  # `log_probability` works

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        network: Network,
        normalizer: Normalizer,
    ) -> None:
        self._set_spaces(observation_space, action_space)
        self.network = network
        self.normalizer = normalizer

    def __repr__(self) -> str:
        both = " -> ".join(map(describe, (self.observation_space, self.action_space)))
        return f"<{type(self).__name__} {both}>"

    @classmethod
    def create(
        cls,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        rng: np.random.Generator,
        hidden: Sequence[int] = (64, 64),
        activation: str = "tanh",
        log_std: float = 0.0,
    ) -> "Policy":
        outputs = action_width(action_space)
        extra = outputs if isinstance(action_space, spaces.Box) else 0
        network = network_for(observation_space, (*hidden, outputs), activation, extra)
        network.initialize(rng, 0.01).extra[:] = log_std
        normalizer = Normalizer.for_space(observation_space)
        return cls(observation_space, action_space, network, normalizer)

    @property
    def discrete(self) -> bool:
        return self.choices is not None

    @property
    def gaussian(self) -> bool:
        return self.trainable and not self.discrete

    @property
    def trainable(self) -> bool:
        """Whether our policy-gradient learners can start from its weights."""
        return type(self) is Policy

    @property
    def edges(self) -> np.ndarray:
        """Where the logits of each choice begin and end; empty for a Gaussian."""
        return self.choices.edges if self.choices else np.zeros(0, np.int64)

    def targets(self, actions: np.ndarray) -> np.ndarray:
        """Sampled actions as likelihoods take them: discrete ones counted from 0, in columns."""
        return self.choices.indices(actions) if self.choices else actions

    @property
    def log_std(self) -> np.ndarray:
        return self.network.extra

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """Clipped actions for one observation or a batch, as in Stable-Baselines3."""
        rows = flatten(self.observation_space, observation)
        noise = None if deterministic else self.noise(self._rng, len(rows))
        actions, state = self.step(rows, noise, state, episode_start)
        actions = clip_actions(self.action_space, actions)
        actions = actions.reshape(len(rows), *self.action_space.shape or ())
        if isinstance(self.action_space, spaces.MultiBinary):
            actions = actions.astype(self.action_space.dtype)
        return (actions[0] if is_single(self.observation_space, observation) else actions), state

    def seed(self, seed: int) -> None:
        """Restart the random numbers that `predict` samples with."""
        self._rng = np.random.default_rng(seed)

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        return self.network(self.normalizer.lazily(observations))

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """What `act` adds to the outputs in order to sample, shape (*shape, outputs)."""
        size = (*shape, self.network.sizes[-1])
        if self.discrete:
            return rng.gumbel(size=size)
        return rng.standard_normal(size, np.float32) * np.exp(self.log_std)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Unclipped actions; the likeliest ones without `noise`."""
        return self.sampled(self.outputs(observations), noise)

    def sampled(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is not None:
            outputs += noise
        return self.choices.best(outputs) if self.choices else outputs

    def step(
        self, observations: np.ndarray, noise: np.ndarray | None, state: Any, starts: Any
    ) -> tuple[np.ndarray, Any]:
        """`act`, and the state to pass next time. Only a recurrent policy has one."""
        return self.act(observations, noise), state

    def actor(
        self, stochastic: bool = False, seed: int | np.random.Generator = 0
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """What acts in parallel episodes, with noise and a state of its own."""
        rng, state = np.random.default_rng(seed), None

        def act(observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
            nonlocal state
            noise = self.noise(rng, len(observations)) if stochastic else None
            actions, state = self.step(observations, noise, state, starts)
            return actions

        return act

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """ln π(a|s) of sampled actions, shape (N,)."""
        if not self.has_likelihood:
            raise cannot_train()
        return self.log_probability_of(self.outputs(observations), actions)

    def log_probability_of(self, outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if self.choices:
            log_probs = log_softmax_by_choice(outputs, self.choices)
            chosen = self.choices.indices(actions) + self.edges[:-1]
            return np.take_along_axis(log_probs, chosen, 1).sum(axis=1)
        z = (actions - outputs) * np.exp(-self.log_std)
        constant = self.log_std.sum() + 0.5 * math.log(2 * math.pi) * len(self.log_std)
        return -0.5 * np.einsum("na,na->n", z, z) - constant

    def residuals(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(a − μ) / σ of a Gaussian policy."""
        return (actions - self.outputs(observations)) * np.exp(-self.log_std)

    def divergence(self, other: "Policy", observations: np.ndarray) -> np.ndarray:
        """KL(self(·|s) ‖ other(·|s)) in closed form, shape (N,)."""
        if not (self.has_likelihood and other.has_likelihood):
            raise cannot_train()
        ours, theirs = self.outputs(observations), other.outputs(observations)
        if self.choices:
            ours, theirs = (log_softmax_by_choice(each, self.choices) for each in (ours, theirs))
            return (np.exp(ours) * (ours - theirs)).sum(axis=1)
        squares = (np.exp(2 * self.log_std) + (ours - theirs) ** 2) * np.exp(-2 * other.log_std)
        return (other.log_std - self.log_std + 0.5 * (squares - 1)).sum(axis=1)

    def copy(self) -> Self:
        return self.for_spaces(self.observation_space, self.action_space)

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> Self:
        """A copy for spaces of the same widths, with their bounds and their order of Dict keys."""
        policy = copy.copy(self)
        policy._set_spaces(observation_space, action_space)
        policy._copy_model(column_order(observation_space, self.observation_space))
        return policy

    def summary(self) -> dict[str, Any]:
        return {
            "distribution": "categorical" if self.discrete else "gaussian",
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
            "net_arch": list(self.network.sizes[1:-1]),
            "activation": self.network.activation,
            "action_std": np.exp(self.log_std).tolist(),
        }

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {"parameters": self.network.parameters, **self.normalizer.arrays("observations")}
        return arrays, {
            "model": "mlp",
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "sizes": self.network.sizes,
            "activation": self.network.activation,
            "encoded": bool(self.network.reserved),
            "memory": self.network.memory,
        }

    def _set_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.choices = Choices.of(action_space)
        self._rng = np.random.default_rng(0)

    def _copy_model(self, order: np.ndarray | None) -> None:
        """Stop sharing weights with the original. With an `order`, take its `rows[:, order]`."""
        if order is None:
            self.network = self.network.copy()
        else:
            self.network = self.network.rearranged(order, self.observation_space)
            self.normalizer = self.normalizer.rearranged(order)


class Head(NamedTuple):
    """How the outputs of an actor become Box actions, if they are not those already."""

    low: Sequence[float] = ()  # with `high`, the range into which tanh squashes them
    high: Sequence[float] = ()
    spread: bool = False  # the second half of the outputs are log standard deviations, as in SAC
    mean_limit: float = 0  # means are clipped to this before the tanh, unless it is 0

    @classmethod
    def squashing(cls, space: spaces.Space, spread: bool = False) -> "Head":
        if not isinstance(space, spaces.Box):
            return cls()
        return cls(space.low.ravel().tolist(), space.high.ravel().tolist(), spread)

    def actions(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if not self.low:
            return outputs
        mean, log_std = outputs[:, : len(self.low)], outputs[:, len(self.low) :]
        if self.mean_limit:
            mean = mean.clip(-self.mean_limit, self.mean_limit)
        if self.spread and noise is not None:
            mean = mean + noise * np.exp(log_std.clip(*_SAC_LOG_STD))
        return self.scaled(np.tanh(mean))

    def scaled(self, unit: np.ndarray) -> np.ndarray:
        """From the range −1 to 1 to that of the actions."""
        low, high = np.array([self.low, self.high], np.float32)
        return low + (unit + 1) / 2 * (high - low)

    def unit(self, actions: np.ndarray) -> np.ndarray:
        low, high = np.array([self.low, self.high], np.float32)
        return (2 * (actions - low) / np.maximum(high - low, 1e-12) - 1).clip(-1, 1, dtype="f")


class HeadedPolicy(Policy):
    """An actor of SAC, TD3 or DDPG, or DQN's values. It has no likelihood; only SAC's samples.

    For MultiDiscrete actions there is one value for each combination.
    """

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

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, action_width(self.action_space)), np.float32)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        outputs = self.outputs(observations)
        if not self.choices:
            return self.head.actions(outputs, noise)
        indices = np.unravel_index(outputs.argmax(axis=1), tuple(self.choices.counts))
        return self.choices.actions(np.stack(indices, axis=1))

    def summary(self) -> dict[str, Any]:
        distribution = "squashed gaussian" if self.head.spread else "deterministic"
        return {**super().summary(), "distribution": distribution}

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        return arrays, {**header, "head": self.head._asdict()}


def log_softmax_by_choice(logits: np.ndarray, choices: Choices) -> np.ndarray:
    """The log-softmax of each choice's columns."""
    return np.hstack([log_softmax(logits[:, columns], axis=1) for columns in choices.columns])


def cannot_train() -> OnlookerError:
    return OnlookerError(
        "A function, another library's own module, a mixture, a flow, a recurrent policy, or one "
        "of SAC, TD3, DDPG, DQN or gSDE cannot be trained by this learner. Record it with `record "
        "--policy`, clone that with `recover --method bc`, and start from the clone."
    )
