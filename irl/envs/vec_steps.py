"""Reading the step of a Stable-Baselines3 VecEnv, which has already reset what ended."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.layout import row_type
from ...demos.spaces import flatten


class Outcome(NamedTuple):
    next_observations: np.ndarray  # where the step led, before any reset
    terminated: np.ndarray
    truncated: np.ndarray
    restarted: np.ndarray  # what to act on next


def copied_rows(space: spaces.Space, observations: Any) -> np.ndarray:
    """Flat rows of our own, since environments reuse their buffers."""
    return np.array(flatten(space, observations), row_type(space))


def outcome(
    space: spaces.Space, observations: Any, dones: np.ndarray, infos: Sequence[Mapping[str, Any]]
) -> Outcome:
    restarted = copied_rows(space, observations)
    next_observations, truncated = restarted.copy(), np.zeros(len(dones), bool)
    for env in np.flatnonzero(dones).tolist():
        next_observations[env] = flatten(space, infos[env]["terminal_observation"])[0]
        truncated[env] = infos[env].get("TimeLimit.truncated", False)
    return Outcome(next_observations, dones & ~truncated, truncated, restarted)
