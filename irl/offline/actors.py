"""How a policy's actions meet a critic, for continuous and for discrete actions.

`behaviour` holds the outputs of the behaviour policy μ: its means or its logits.
"""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import one_hot

from ...demos.spaces import Choices
from ..models.policy import Policy
from .problem import Problem


class Outputs(NamedTuple):
    """π(·|s) for N states."""

    values: Tensor  # means or logits
    log_std: Tensor  # empty if it is categorical


class GaussianActions:
    """A critic sees how far a clipped action is from μ's mean, in μ's standard deviations.

    The action itself mostly repeats the state, and would be credited with the state's value.
    """

    draws = 1  # for each state of a gradient step

    def __init__(self, clone: Policy, problem: Problem) -> None:
        space, logged = problem.demos.action_space, problem.demos.actions
        assert isinstance(space, spaces.Box)
        # Where the space has no bound, the critic knows nothing beyond the data's extremes.
        low, high = space.low.ravel(), space.high.ravel()
        low = np.where(np.isfinite(low), low, logged.min(axis=0))
        high = np.where(np.isfinite(high), high, logged.max(axis=0))
        self._device = problem.device
        self._low, self._high, self._log_std = (
            as_tensor(each, self._device) for each in (low, high, clone.log_std)
        )
        self._std = self._log_std.exp()

    def encode(self, actions: np.ndarray, behaviour: Tensor) -> Tensor:
        return self.relative(as_tensor(actions, self._device), behaviour)

    def sample(
        self, pi: Outputs, behaviour: Tensor, rng: np.random.Generator, draws: int
    ) -> Tensor:
        """Encoded actions, shape (draws, N, width), reparameterised."""
        noise = as_tensor(rng.standard_normal((draws, *behaviour.shape), np.float32), self._device)
        return self.relative(pi.values + pi.log_std.exp() * noise, behaviour)

    def kl(self, pi: Outputs, behaviour: Tensor) -> Tensor:
        """κ = KL(π ‖ μ), shape (N,)."""
        log_ratio = 2 * (pi.log_std - self._log_std)  # of the variances
        shift = (pi.values - behaviour) / self._std
        return 0.5 * (shift * shift + (log_ratio.expm1() - log_ratio)).sum(1)

    def expectation(self, pi: Outputs, actions: Tensor, q: Tensor) -> Tensor:
        """E_π Q, from the values (draws, N) of the sampled `actions`."""
        return q.mean(0)

    def relative(self, actions: Tensor, behaviour: Tensor, noise: Tensor | None = None) -> Tensor:
        """Encoded actions. `noise` is in μ's standard deviations."""
        bounds = self._low, self._high
        actions = actions if noise is None else actions + noise * self._std
        return (actions.clamp(*bounds) - behaviour.clamp(*bounds)) / self._std


class CategoricalActions:
    """A critic sees one-hot actions."""

    draws = 4

    def __init__(self, choices: Choices, device: str) -> None:
        self._choices, self._counts, self._device = choices, choices.counts.tolist(), device

    def encode(self, actions: np.ndarray, behaviour: Tensor) -> Tensor:
        return as_tensor(self._choices.one_hot(actions), self._device)

    def sample(
        self, pi: Outputs, behaviour: Tensor, rng: np.random.Generator, draws: int
    ) -> Tensor:
        noise = as_tensor(rng.gumbel(size=(draws, *behaviour.shape)), self._device)
        scores = (pi.values.detach() + noise).split(self._counts, 2)
        return torch.cat([one_hot(each.argmax(2), each.shape[2]) for each in scores], 2).float()

    def kl(self, pi: Outputs, behaviour: Tensor) -> Tensor:
        log_pi, log_mu = self._log_softmax(pi.values), self._log_softmax(behaviour)
        return (log_pi.exp() * (log_pi - log_mu)).sum(1)

    def expectation(self, pi: Outputs, actions: Tensor, q: Tensor) -> Tensor:
        """The score-function surrogate of E_π Q. Each draw's baseline is the others' mean."""
        log_probabilities = (actions * self._log_softmax(pi.values)).sum(2)
        return ((q - q.mean(0)) * log_probabilities).sum(0) / (len(q) - 1)

    def _log_softmax(self, logits: Tensor) -> Tensor:
        return torch.cat([each.log_softmax(1) for each in logits.split(self._counts, 1)], 1)


Actions = GaussianActions | CategoricalActions


def actions_for(clone: Policy, problem: Problem) -> Actions:
    if clone.choices:
        return CategoricalActions(clone.choices, problem.device)
    return GaussianActions(clone, problem)


def as_tensor(array: np.ndarray, device: str) -> Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"])).to(device)
