"""The advantage that each term would have, were it the learner's reward."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....demos.demos import Demos
from ...accel.kernels import discount_backwards
from ...accel.network import Network, Trainer
from ...accel.regression import regression_step
from ...models.normalizer import Normalizer
from .candidates import Candidates


class ValueBasis:
    """Functions of the state: 1, the observation, random units, and a critic's hidden layer."""

    def __init__(self, normalizer: Normalizer, units: int, seed: int, outputs: int = 1) -> None:
        self._normalizer, self._rng = normalizer, np.random.default_rng(seed)
        width = len(normalizer.mean)
        self._random = Network((width, units, 1))
        weight, bias = self._random.layers[0]
        weight[:] = self._rng.normal(0, width**-0.5, weight.shape)
        bias[:] = self._rng.normal(0, 0.7, units)
        self._critic = Network((width, units, units, outputs)).initialize(self._rng, 0.01)
        self._trainer: Trainer | None = None
        self.size = 1 + width + 2 * units

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        z = self._normalizer(observations)
        hidden = self._random.last_hidden(z), self._critic.last_hidden(z)
        return np.hstack([np.ones((len(z), 1), np.float32), z, *hidden])

    def learn(
        self,
        observations: np.ndarray,
        returns: np.ndarray,
        epochs: int,
        batch_size: int,
        rate: float,
        max_norm: float,
    ) -> None:
        """Regress the critic on these returns, which have a column for each of its outputs."""
        self._trainer = self._trainer or Trainer(self._critic, batch_size)
        inputs = self._normalizer(observations)
        targets = (returns - returns.mean(axis=0)) / np.maximum(returns.std(axis=0), 1e-30)
        edges = range(batch_size, len(inputs), batch_size)
        for _ in range(epochs):
            for rows in np.split(self._rng.permutation(len(inputs)), edges):
                regression_step(self._trainer, inputs, targets, rows, rate, max_norm)


def term_advantages(
    stages: Sequence[Demos],
    candidates: Candidates,
    basis: ValueBasis,
    gamma: float,
    gae_lambda: float,
    ridge: float,
    adapt: Callable[[np.ndarray, np.ndarray], None] | None = None,
    sweeps: int = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each stage, the terms' values and their centred GAE advantages, both (N, terms).

    The critics lag as a learner's does: each stage uses values fitted to the stage before, starting
    from zero. A converged critic would credit the learner with what it did not yet know, and the
    difference would be taken for reward. All critics are linear in `basis`, which `adapt` may
    train on each stage's observations and returns.

    A learner that updates many times in a stage lags less. Then the critics first take that many
    `sweeps` of TD(λ) over the stage itself.
    """
    can_end = any(stage.terminated.any() for stage in stages)
    critics = np.zeros((basis.size, len(candidates.terms)), np.float32)
    offset = None
    for whole in stages:
        rewards, stage = candidates.values(whole), candidates.narrowed(whole)
        if offset is None:
            # Where no episode ends, the one constant term stands for the means of all the others.
            offset = rewards.mean(axis=0) * (not can_end) * (np.ptp(rewards, axis=0) > 0)
        inputs, continues = basis(stage.observations), stage.continues
        changes = np.roll(inputs, -1, axis=0)
        changes[~continues] = basis(stage.next_observations[~continues])
        changes *= (gamma * ~stage.terminated).astype(np.float32)[:, None]
        changes -= inputs
        errors = rewards - offset
        if sweeps:
            traces = _traces(inputs, continues, gamma * gae_lambda)
            gram = _gram(inputs, ridge)
            fixed = np.linalg.solve(gram, traces.T @ errors)
            carried = np.linalg.solve(gram, traces.T @ changes + _gram(inputs, 0))
            for _ in range(sweeps):
                critics = (fixed + carried @ critics).astype(np.float32)
        errors += changes @ critics
        advantages = discount_backwards(errors, continues, gamma * gae_lambda)
        returns = np.add(inputs @ critics, advantages, out=errors)
        if adapt:
            adapt(stage.observations, returns)
            inputs = basis(stage.observations)
        critics = np.linalg.solve(_gram(inputs, ridge), inputs.T @ returns).astype(np.float32)
        del errors, returns, changes
        advantages -= advantages.mean(axis=0)
        yield rewards, advantages


def _gram(inputs: np.ndarray, ridge: float) -> np.ndarray:
    return (inputs.T @ inputs).astype(float) + ridge * len(inputs) * np.eye(inputs.shape[1])


def _traces(inputs: np.ndarray, continues: np.ndarray, factor: float) -> np.ndarray:
    """Eligibility traces: z_t = x_t + factor · z_{t−1} within an episode."""
    follows = np.append(continues[:-1][::-1], False)
    return np.ascontiguousarray(discount_backwards(inputs[::-1].copy(), follows, factor)[::-1])
