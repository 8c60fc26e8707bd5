"""What acts in an episode, and the two actors that need no policy."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from ...demos.spaces import Choices, action_shape

# From flat observations, and which of them begin an episode, to unclipped actions.
Actor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_NO_BOUND = 1e30  # tasks write the largest float where they mean infinity


def random_actor(space: spaces.Space, seed: int | np.random.Generator) -> Actor:
    """Uniform actions between two bounds, exponential ones from one, standard normal without any.

    A lone bound sets the exponential's scale, being all that tells the action's unit.
    """
    rng, shape = np.random.default_rng(seed), action_shape(space)
    if choices := Choices.of(space):
        counts, first = choices.counts.reshape(shape), choices.first.reshape(shape)
        return lambda obs, _: first + rng.integers(counts, size=(len(obs), *shape))
    assert isinstance(space, spaces.Box)
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    below = space.bounded_below.ravel() & (low > -_NO_BOUND)
    above = space.bounded_above.ravel() & (high < _NO_BOUND)
    both, one = below & above, below ^ above
    whole = np.dtype(space.dtype).kind != "f"
    margin = 0.5 * whole  # so that rounding gives the two ends their full share
    bound = np.where(below, low, high)[one]
    scale = np.where(below[one], 1, -1) * np.where(bound == 0, 1, np.abs(bound))

    def act(obs: np.ndarray, _: np.ndarray) -> np.ndarray:
        actions, n = np.empty((len(obs), *shape)), len(obs)
        actions[:, both] = rng.uniform(low[both] - margin, high[both] + margin, (n, both.sum()))
        if not both.all():
            actions[:, one] = bound + scale * rng.standard_exponential((n, one.sum()))
            actions[:, ~(both | one)] = rng.standard_normal((n, (~(both | one)).sum()))
        return np.rint(actions).clip(low, high) if whole else actions

    return act


def idle_actor(space: spaces.Space) -> Actor | None:
    """Zero actions. No discrete action is known to mean doing nothing."""
    if not isinstance(space, spaces.Box):
        return None
    return lambda obs, _: np.zeros((len(obs), space.low.size), np.float32)
