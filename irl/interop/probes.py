"""Made-up steps on which two forms of one model are compared."""

import numpy as np
from gymnasium import spaces

from ...demos.spaces import Choices, leaves, width


def probe_rows(space: spaces.Space, count: int, seed: int = 0) -> np.ndarray:
    """Flat float32 observations within the bounds. Each `count` gives others."""
    rng, parts = np.random.default_rng([seed, count]), []
    for leaf in leaves(space).values():
        if choices := Choices.of_observations(leaf):
            parts.append(choices.one_hot(probe_actions(leaf, count, rng)))
        else:
            parts.append(probe_actions(leaf, count, rng))
    return np.hstack(parts).astype(np.float32)


def probe_actions(space: spaces.Space, count: int, rng: np.random.Generator) -> np.ndarray:
    if choices := Choices.of(space):
        return choices.actions(rng.integers(choices.counts, size=(count, len(choices.counts))))
    assert isinstance(space, spaces.Box)
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    is_bounded, shape = np.maximum(-low, high) < 1e15, (count, width(space))
    within = rng.uniform(np.where(is_bounded, low, 0), np.where(is_bounded, high, 0), shape)
    values = np.where(is_bounded, within, rng.normal(size=shape).clip(low, high))
    return values.astype(space.dtype).astype(np.float32)
