"""One feature for each state of a task with Discrete observations."""

from collections.abc import Mapping

import numpy as np


def states(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """1 for the state that the step starts in. Flat Discrete observations are one-hot already."""
    if not np.array_equal(observations, np.eye(observations.shape[1])[observations.argmax(axis=1)]):
        raise ValueError("the observations are not Discrete")
    return {f"state_{index}": column for index, column in enumerate(observations.T)}
