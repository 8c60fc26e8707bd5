"""Gaussian and categorical policies."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.spaces import (
    clip_actions,
    describe,
    flatten,
    is_single,
    space_from_json,
    space_to_json,
    width,
)
from ...errors import OnlookerError
from .network import Network
from .normalizer import Normalizer

POLICY_FILE = "policy.safetensors"
_SAC_LOG_STD = (-20, 2)


class Policy:
    """A network from standardised observations to a Gaussian's mean or to logits.

    The Gaussian's log standard deviations do not depend on the state; they are the network's
    extra parameters. Methods other than `predict` take flat raw observations, shape (N, width).
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        network: Network,
        normalizer: Normalizer,
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.network = network
        self.normalizer = normalizer
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.first_action = int(getattr(action_space, "start", 0))
        self._rng = np.random.default_rng(0)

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
        inputs, outputs = width(observation_space), width(action_space)
        extra = 0 if isinstance(action_space, spaces.Discrete) else outputs
        network = Network((inputs, *hidden, outputs), activation, extra).initialize(rng, 0.01)
        network.extra[:] = log_std
        return cls(observation_space, action_space, network, Normalizer.identity(inputs))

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
        actions = clip_actions(self.action_space, self.act(rows, noise))
        actions = actions.reshape(len(rows), *self.action_space.shape or ())
        return (actions[0] if is_single(self.observation_space, observation) else actions), state

    def seed(self, seed: int) -> None:
        """Restart the random numbers that `predict` samples with."""
        self._rng = np.random.default_rng(seed)

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        return self.network(self.normalizer(observations))

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """What `act` adds to the outputs in order to sample, shape (*shape, outputs)."""
        size = (*shape, self.network.sizes[-1])
        if self.discrete:
            return rng.gumbel(size=size)
        return rng.standard_normal(size, np.float32) * np.exp(self.log_std)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Unclipped actions; the likeliest ones without `noise`."""
        outputs = self.outputs(observations)
        if noise is not None:
            outputs += noise
        return outputs.argmax(axis=1) + self.first_action if self.discrete else outputs

    def actor(self, stochastic: bool, seed: int) -> Callable[[np.ndarray], np.ndarray]:
        """`act` with noise of its own, or with none."""
        if not stochastic:
            return self.act
        rng = np.random.default_rng(seed)
        return lambda observations: self.act(observations, self.noise(rng, len(observations)))

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """ln π(a|s) of sampled actions, shape (N,)."""
        outputs = self.outputs(observations)
        if self.discrete:
            chosen = actions.astype(np.int64) - self.first_action
            return log_softmax(outputs, axis=1)[np.arange(len(outputs)), chosen]
        z = (actions - outputs) * np.exp(-self.log_std)
        constant = self.log_std.sum() + 0.5 * math.log(2 * math.pi) * len(self.log_std)
        return -0.5 * np.einsum("na,na->n", z, z) - constant

    def divergence(self, other: "Policy", observations: np.ndarray) -> np.ndarray:
        """KL(self(·|s) ‖ other(·|s)) in closed form, shape (N,)."""
        ours, theirs = self.outputs(observations), other.outputs(observations)
        if self.discrete:
            ours, theirs = log_softmax(ours, axis=1), log_softmax(theirs, axis=1)
            return (np.exp(ours) * (ours - theirs)).sum(axis=1)
        spread = (np.exp(2 * self.log_std) + (ours - theirs) ** 2) * np.exp(-2 * other.log_std)
        return (other.log_std - self.log_std + 0.5 * (spread - 1)).sum(axis=1)

    def copy(self) -> "Policy":
        return self.for_spaces(self.observation_space, self.action_space)

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> "Policy":
        """A copy that takes its bounds from these spaces, which must have the same widths."""
        return Policy(observation_space, action_space, self.network.copy(), self.normalizer)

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
        }

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> "Policy":
        action_space = space_from_json(header["action_space"])
        is_gaussian = isinstance(action_space, spaces.Box) and "head" not in header
        extra = header["sizes"][-1] if is_gaussian else 0
        network = Network(header["sizes"], header["activation"], extra)
        network.parameters[:] = arrays["parameters"]
        if not np.isfinite(network.parameters).all():
            raise ValueError("its weights hold NaN or infinity")
        normalizer = Normalizer.from_arrays(arrays, "observations")
        parts = space_from_json(header["observation_space"]), action_space, network, normalizer
        return HeadedPolicy(*parts, Head(**header["head"])) if "head" in header else cls(*parts)


class Head(NamedTuple):
    """How the outputs of another library's actor become actions, if they are not already."""

    low: Sequence[float] = ()  # with `high`, the range into which tanh squashes them
    high: Sequence[float] = ()
    spread: bool = False  # the second half of the outputs are log standard deviations, as in SAC
    mean_limit: float = 0  # means are clipped to this before the tanh, unless it is 0


class HeadedPolicy(Policy):
    """An actor of SAC, TD3 or DQN. It acts but cannot be trained here; only SAC's samples."""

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
        return rng.standard_normal((*shape, width(self.action_space)), np.float32)

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        head, outputs = self.head, super().act(observations)
        if not head.low:
            return outputs
        mean, log_std = np.split(outputs, [len(head.low)], axis=1)
        if head.mean_limit:
            mean = mean.clip(-head.mean_limit, head.mean_limit)
        if head.spread and noise is not None:
            mean = mean + noise * np.exp(log_std.clip(*_SAC_LOG_STD))
        low, high = np.array([head.low, head.high], np.float32)
        return low + (np.tanh(mean) + 1) / 2 * (high - low)

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        raise cannot_train()

    def divergence(self, other: Policy, observations: np.ndarray) -> np.ndarray:
        raise cannot_train()

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> Policy:
        network = self.network.copy()
        return HeadedPolicy(observation_space, action_space, network, self.normalizer, self.head)

    def summary(self) -> dict[str, Any]:
        distribution = "squashed gaussian" if self.head.spread else "deterministic"
        return {**super().summary(), "distribution": distribution}

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        return arrays, {**header, "head": self.head._asdict()}


def cannot_train() -> OnlookerError:
    return OnlookerError(
        "A policy of SAC, TD3, DQN or gSDE acts here but cannot be trained. Record it with "
        "`record --policy`, clone that with `recover --method bc`, and start from the clone."
    )


def write_policy(policy: Policy, folder: Path) -> None:
    write_arrays(folder / POLICY_FILE, *policy.contents())


def read_policy(path: Path) -> Policy:
    with reading(path):
        return Policy.from_contents(*read_arrays(path))
