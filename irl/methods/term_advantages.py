"""The advantage that each term would have, were it the learner's reward."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...demos.demos import Demos
from ...features.generic import Term, term_values
from ..learners.advantages import generalized_advantages
from ..models.network import Network
from ..models.normalizer import Normalizer

_UNITS = 128
_RIDGE = 1e-4


def term_advantages(
    stages: Sequence[Demos],
    terms: Sequence[Term],
    normalizer: Normalizer,
    gamma: float,
    gae_lambda: float,
    seed: int,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each stage, the terms' values and their centred GAE advantages, both (N, terms).

    The critics lag as a learner's does: each stage is judged by values fitted to the stage before,
    starting from zero. A converged critic would credit the learner with what it did not yet know,
    and the difference would be taken for reward. All critics are linear in one random basis.
    """
    rng = np.random.default_rng(seed)
    width = len(normalizer.mean)
    layer = Network((width, _UNITS, 1))
    weight, bias = layer.layers[0]
    weight[:], bias[:] = rng.normal(0, width**-0.5, weight.shape), rng.normal(0, 0.7, _UNITS)

    def basis(observations: np.ndarray) -> np.ndarray:
        z = normalizer(observations)
        return np.hstack([np.ones((len(z), 1), np.float32), z, layer.last_hidden(z)])

    can_end = any(stage.terminated.any() for stage in stages)
    critics = np.zeros((1 + width + _UNITS, len(terms)), np.float32)
    offset = None
    for stage in stages:
        rewards = term_values(terms, stage.transitions(), stage.features)
        if offset is None:
            # Where no episode ends a constant changes nothing, and would only be noise to fit.
            offset = rewards.mean(axis=0) * (not can_end)
        here, continues = basis(stage.observations), stage.continues
        values = here @ critics
        next_values = np.roll(values, -1, axis=0)
        next_values[~continues] = basis(stage.next_observations[~continues]) @ critics
        advantages = generalized_advantages(
            rewards - offset, values, next_values, stage.terminated, continues, gamma, gae_lambda
        )
        moments = (here.T @ here).astype(float) + _RIDGE * len(here) * np.eye(len(critics))
        critics = np.linalg.solve(moments, here.T @ (advantages + values)).astype(np.float32)
        yield rewards, advantages - advantages.mean(axis=0)
