"""What the offline training needs from a method at work."""

from typing import Protocol

import numpy as np

from ..models.policy import Policy


class Improver(Protocol):
    """What `start(problem, steps, seed)` of a method's settings returns."""

    policy: Policy

    def advance(self, first: int, last: int) -> dict[str, float]:
        """Take the steps after `first`, up to `last`. Returns kl_weight, kl and value."""

    def survey(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The KL weight and the value of each raw observation."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint keeps. Writing into them restores it."""
