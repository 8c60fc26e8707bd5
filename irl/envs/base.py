"""What every set of parallel environments offers."""

from typing import NamedTuple, Protocol

import numpy as np


class Step(NamedTuple):
    """One step of n environments. Those that ended have already been reset."""

    next_observations: np.ndarray  # where the step led, before any reset
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]  # the numbers in the task's info
    observations: np.ndarray  # what to act on next


class Envs(Protocol):
    count: int

    def reset(self) -> np.ndarray:
        """Flat observations, shape (n, width)."""

    def step(self, actions: np.ndarray) -> Step:
        """Apply flat actions that are already clipped."""

    def close(self) -> None: ...
