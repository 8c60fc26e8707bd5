"""The advantage that each term would have, were it the learner's reward."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....demos.demos import Demos
from ....features.generic import Term, term_values
from ...accel.network import Network, Trainer
from ...learners.advantages import generalized_advantages
from ...models.normalizer import Normalizer

_UNITS = 64
_RIDGE = 1e-4
_EPOCHS, _BATCH, _RATE = 3, 256, 2e-3


class ValueBasis:
    """Functions of the state: 1, the observation, random units, and a critic's hidden layer."""

    def __init__(self, normalizer: Normalizer, seed: int) -> None:
        self._normalizer, self._rng = normalizer, np.random.default_rng(seed)
        width = len(normalizer.mean)
        self._random = Network((width, _UNITS, 1))
        weight, bias = self._random.layers[0]
        weight[:] = self._rng.normal(0, width**-0.5, weight.shape)
        bias[:] = self._rng.normal(0, 0.7, _UNITS)
        self._critic = Network((width, _UNITS, _UNITS, 1)).initialize(self._rng, 0.01)
        self._trainer = Trainer(self._critic, _BATCH)
        self.size = 1 + width + 2 * _UNITS

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        z = self._normalizer(observations)
        hidden = self._random.last_hidden(z), self._critic.last_hidden(z)
        return np.hstack([np.ones((len(z), 1), np.float32), z, *hidden])

    def learn(self, observations: np.ndarray, returns: np.ndarray) -> None:
        inputs = self._normalizer(observations)
        targets = (returns - returns.mean()) / (returns.std() + 1e-12)
        edges = range(_BATCH, len(inputs), _BATCH)
        for _ in range(_EPOCHS):
            for rows in np.split(self._rng.permutation(len(inputs)), edges):
                values = self._trainer.forward(inputs, rows)[:, 0]
                values[:] = (values - targets[rows]) / len(rows)
                self._trainer.backward()
                self._trainer.step(_RATE, max_norm=0.5)


def term_advantages(
    stages: Sequence[Demos],
    terms: Sequence[Term],
    basis: ValueBasis,
    gamma: float,
    gae_lambda: float,
    guess: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each stage, the terms' values and their centred GAE advantages, both (N, terms).

    The critics lag as a learner's does: each stage is judged by values fitted to the stage before,
    starting from zero. A converged critic would credit the learner with what it did not yet know,
    and the difference would be taken for reward. All critics are linear in `basis`. Given a `guess`
    at the terms' weights, the basis learns that reward's values, as the learner's network did.
    """
    can_end = any(stage.terminated.any() for stage in stages)
    critics = np.zeros((basis.size, len(terms)), np.float32)
    offset = None
    for stage in stages:
        rewards = term_values(terms, stage.transitions(), stage.features)
        if offset is None:
            # Where no episode ends, the one constant term stands for the means of all the others.
            offset = rewards.mean(axis=0) * (not can_end) * (np.ptp(rewards, axis=0) > 0)
        here, continues = basis(stage.observations), stage.continues
        values = here @ critics
        next_values = np.roll(values, -1, axis=0)
        next_values[~continues] = basis(stage.next_observations[~continues]) @ critics
        advantages = generalized_advantages(
            rewards - offset, values, next_values, stage.terminated, continues, gamma, gae_lambda
        )
        returns = advantages + values
        if guess is not None:
            basis.learn(stage.observations, returns @ guess)
            here = basis(stage.observations)
        moments = (here.T @ here).astype(float) + _RIDGE * len(here) * np.eye(len(critics))
        critics = np.linalg.solve(moments, here.T @ returns).astype(np.float32)
        yield rewards, advantages - advantages.mean(axis=0)
