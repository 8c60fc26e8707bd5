"""Actions as a differentiable function of an actor's outputs: the code that its critic reads."""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ..models.policy import HeadedPolicy, Policy
from ..models.recurrent import RecurrentPolicy

# Of the squared outputs. From the flat ends of tanh or softmax no gradient would bring them back.
_SATURATION_COST = 1e-3


class Squashed:
    """Box actions, as tanh of the outputs. Exploring adds Gaussian noise of `std` to that."""

    def __init__(self, policy: HeadedPolicy | RecurrentPolicy, std: float) -> None:
        self._policy, self._std = policy, std

    def codes(self, outputs: Tensor, rng: np.random.Generator) -> Tensor:
        return outputs.tanh()

    def penalty(self, outputs: Tensor) -> Tensor:
        """What the actor minimises beside −Q, shape (N, 1)."""
        return _SATURATION_COST * (outputs * outputs).sum(1, keepdim=True)

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        codes = self.noisy_codes(self._policy.outputs(obs), rng, progress)
        return self.decode(codes), codes

    def noisy_codes(
        self, outputs: np.ndarray, rng: np.random.Generator, progress: float
    ) -> np.ndarray:
        noise = self._std * rng.standard_normal(outputs.shape, np.float32)
        return (np.tanh(outputs) + noise).clip(-1, 1)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return self._policy.head.unit(actions)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._policy.head.scaled(codes)


class Relaxed:
    """Choices, each as softmax(logits + Gumbel noise), with a bonus for their entropy.

    The task gets the largest of each. While exploring, the logits' weight rises from 0 to 1 over
    the first `ramp` of the budget.
    """

    def __init__(self, policy: Policy, ent_coef: float, ramp: float) -> None:
        assert policy.choices is not None
        self._policy, self._ent_coef, self._ramp = policy, ent_coef, ramp
        self._choices, self._counts = policy.choices, policy.choices.counts.tolist()

    def codes(self, outputs: Tensor, rng: np.random.Generator) -> Tensor:
        noisy = outputs + torch.from_numpy(_gumbel(rng, outputs.shape)).to(outputs.device)
        return log_softmax(noisy, self._counts).exp()

    def penalty(self, outputs: Tensor) -> Tensor:
        log_pi = log_softmax(outputs, self._counts)
        terms = _SATURATION_COST * outputs * outputs + self._ent_coef * log_pi.exp() * log_pi
        return terms.sum(1, keepdim=True)

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        codes = self.noisy_codes(self._policy.outputs(obs), rng, progress)
        return self.decode(codes), codes

    def noisy_codes(
        self, outputs: np.ndarray, rng: np.random.Generator, progress: float
    ) -> np.ndarray:
        noisy = min(progress / self._ramp, 1) * outputs + _gumbel(rng, outputs.shape)
        return np.hstack([softmax(noisy[:, columns], axis=1) for columns in self._choices.columns])

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return self._choices.one_hot(actions)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._choices.best(codes)


def log_softmax(logits: Tensor, counts: list[int]) -> Tensor:
    """Of each choice, whose logits are the next of `counts` columns."""
    if len(counts) == 1:
        return logits.log_softmax(1)
    return torch.cat([each.log_softmax(1) for each in logits.split_with_sizes(counts, 1)], 1)


def _gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.gumbel(size=shape).astype(np.float32)
