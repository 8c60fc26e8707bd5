"""The terms of the locomotion tasks' rewards, without their weights."""

from collections.abc import Mapping

import numpy as np

from .base import action_norm

ANT_CONTACT_FORCES = slice(27, 105)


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
    forces = next_observations[:, ANT_CONTACT_FORCES]
    return {
        **walking(observations, actions, next_observations, terminated, info),
        "contact_cost": np.square(forces).sum(axis=1),
    }
