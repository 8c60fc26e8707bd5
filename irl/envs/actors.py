"""What plays an episode, and the two players that need no policy."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from ...demos.spaces import Choices, action_shape

# From flat observations, and which of them begin an episode, to unclipped actions.
Actor = Callable[[np.ndarray, np.ndarray], np.ndarray]


def random_actor(space: spaces.Space, seed: int | np.random.Generator) -> Actor:
    """Uniform actions; standard normal ones where the space is unbounded."""
    rng, shape = np.random.default_rng(seed), action_shape(space)
    if choices := Choices.of(space):
        counts, first = choices.counts.reshape(shape), choices.first.reshape(shape)
        return lambda seen, _: first + rng.integers(counts, size=(len(seen), *shape))
    assert isinstance(space, spaces.Box)
    low, high = space.low.ravel(), space.high.ravel()
    if space.is_bounded():
        return lambda seen, _: rng.uniform(low, high, (len(seen), *shape))
    return lambda seen, _: rng.standard_normal((len(seen), *shape))


def idle_actor(space: spaces.Space) -> Actor | None:
    """Zero actions. No discrete action is known to mean doing nothing."""
    if not isinstance(space, spaces.Box):
        return None
    return lambda seen, _: np.zeros((len(seen), space.low.size), np.float32)
