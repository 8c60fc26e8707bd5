"""Gaussian radial basis functions (RBFs) over Reacher's fingertip-to-target offset."""

from collections.abc import Mapping

import numpy as np

from .base import action_norm

_GRID = np.linspace(-0.2, 0.2, 5)
CENTRES = np.array([(x, y) for x in _GRID for y in _GRID], dtype=np.float32)
WIDTH = 0.05
OFFSET = slice(8, 10)


def reacher(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """exp(−‖d − c‖² / 2σ²) for 25 centres c, with d the offset after the step; then ‖a‖²."""
    dx, dy = np.ascontiguousarray(next_observations[:, OFFSET].T)
    rbfs = {
        f"bump({x:+.1f},{y:+.1f})": np.exp(((dx - x) ** 2 + (dy - y) ** 2) / (-2 * WIDTH**2))
        for x, y in CENTRES
    }
    return {**rbfs, "action_norm": action_norm(actions)}
