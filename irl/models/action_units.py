"""The units in which a Gaussian policy is trained.

Step sizes and first weights suit actions of about 1. Where a task's are far from that, the learner
works on (action − center) / scale. A stored policy is always in the task's own units.
"""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from .normalizer import Normalizer
from .policy import Policy

_ORDINARY_HALF_WIDTHS = (0.05, 3.0)  # which takes in all of Gymnasium's control tasks
_ORDINARY_SIZES = (0.01, 100.0)  # of a policy's outputs, where bounds say nothing
_LOOSE = 1000  # bounds this many times wider than a policy's outputs are no guide to their unit
_NO_BOUND = 1e15  # such as the largest float32, written in place of infinity


class ActionUnits(NamedTuple):
    """One center and scale for each number of an action. Both are empty for discrete actions."""

    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, space: spaces.Space, policy: Policy | None = None) -> "ActionUnits":
        """From the bounds or, where there are none to speak of, from the built-in `policy`."""
        if not isinstance(space, spaces.Box):
            return cls(np.zeros(0), np.ones(0))
        low, high = (
            bound.ravel().astype(float).clip(-4 * _NO_BOUND, 4 * _NO_BOUND)
            for bound in (space.low, space.high)
        )
        half, nearest = (high - low) / 2, np.clip(0, low, high)
        is_central = (np.abs(low + half) <= 1) & (np.abs(nearest) <= half)
        ordinary = _within(half, _ORDINARY_HALF_WIDTHS) & is_central
        bounded = (half > 0) & (half < _NO_BOUND)
        center, scale = np.where(np.abs(nearest) > 1, nearest, 0), np.ones(len(low))
        if policy is not None:
            weight, bias = policy.network.layers[-1]
            size = np.hypot(np.linalg.norm(weight.astype(float), axis=0), np.exp(policy.log_std))
            bounded &= half < _LOOSE * size
            usual = _within(size, _ORDINARY_SIZES)
            center, scale = np.where(usual, 0, bias), np.where(usual, 1, size)
        center, scale = np.where(bounded, low + half, center), np.where(bounded, half, scale)
        return cls(np.where(ordinary, 0.0, center), np.where(ordinary, 1.0, scale))

    @classmethod
    def of_data(cls, actions: np.ndarray, space: spaces.Space) -> "ActionUnits":
        """Their mean and standard deviation. The bounds speak for a number that never moved."""
        fitted, bounds = Normalizer.fit(actions), cls.of(space).scale
        std = np.sqrt(fitted.without_constants().variance)
        return cls(fitted.mean, np.where(fitted.constant & (bounds != 1), bounds, std))

    @property
    def ordinary(self) -> bool:
        return not self.center.any() and bool((self.scale == 1).all())

    @property
    def inverse(self) -> "ActionUnits":
        return ActionUnits(-self.center / self.scale, 1 / self.scale)

    def actions(self, actions: np.ndarray) -> np.ndarray:
        """From these units to the task's. `inverse.actions` goes back."""
        return actions if self.ordinary else (self.center + self.scale * actions).astype(np.float32)

    def policy(self, policy: Policy) -> Policy:
        """From these units to the task's, as a copy unless they are the same."""
        if self.ordinary:
            return policy
        policy = policy.copy()
        weight, bias = policy.network.layers[-1]
        weight *= self.scale
        bias[:] = bias * self.scale + self.center
        policy.log_std[:] += np.log(self.scale)
        return policy

    def state(self) -> dict[str, np.ndarray]:
        return {"actions.center": self.center, "actions.scale": self.scale}

    def restored(self, state: dict[str, np.ndarray]) -> "ActionUnits":
        """Checkpoints of the first file format are in the task's units."""
        center = state.get("actions.center", np.zeros_like(self.center))
        return ActionUnits(center, state.get("actions.scale", np.ones_like(self.scale)))


def _within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (limits[0] <= values) & (values <= limits[1])
