"""A plain function as a reward."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from ...features.base import Transitions, check_column
from ..settings import qualified_name
from .reward import Reward
from .user_networks import user_code


class FunctionReward(Reward):
    """`function(observations, actions, next_observations, terminated, info)`, to shape (N,).

    Observations are flat rows and actions are clipped. No file can hold it.
    """

    model = "function"

    def __init__(
        self,
        function: Callable[..., np.ndarray],
        observation_space: spaces.Space,
        action_space: spaces.Space,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.function = function

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        subject = f"The reward {qualified_name(self.function)}"
        with user_code(subject):
            # Copies, since the caller goes on to learn from these steps.
            observations, actions, next_observations, terminated = map(np.array, steps[:4])
            returned = self.function(
                observations, actions, next_observations, terminated, steps.info
            )
            rewards = np.asarray(returned)
        check_column(rewards, len(terminated), subject)
        return rewards.astype(np.float64)
