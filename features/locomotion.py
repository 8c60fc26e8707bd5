"""The terms of the locomotion tasks' rewards, without their weights."""

from collections.abc import Mapping

import numpy as np

from .base import action_norm

# Ant's observation ends with its contact forces, if it has them. Its x and y may come first.
_ANT_STATE, _ANT_FORCES = 27, 78


def gliding(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """For bodies that cannot fall."""
    return {"forward_velocity": info["x_velocity"], "action_norm": action_norm(actions)}


def walking(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """For bodies whose episode ends with a fall."""
    return {
        "forward_velocity": info["x_velocity"],
        "alive": ~terminated,
        "action_norm": action_norm(actions),
    }


def ant(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """The contact cost comes from the observation: the task's own term carries its true weight."""
    # Beyond those two parts, a row may begin with x and y, and may end with the time.
    beyond = next_observations.shape[1] - _ANT_STATE - _ANT_FORCES
    first = _ANT_STATE + 2 * (beyond >= 2)
    forces = next_observations[:, first : first + _ANT_FORCES * (beyond >= 0)]
    return {
        **walking(observations, actions, next_observations, terminated, info),
        "contact_cost": np.square(forces).sum(axis=1),
    }
