"""A recovered reward in a Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ...demos.files import PathLike
from ..envs.vec_steps import copied_rows
from ..models.reward import Reward
from .substitute import TRUE_REWARD, open_reward, pay


class RewardWrapper(gym.Wrapper):
    """Pays `reward`, the folder of `recover` or a Reward, in place of the task's own.

    Put it beneath wrappers that change observations. The task's own reward moves to
    `info["true_reward"]`. `features` is as in `load_reward`.
    """

    def __init__(
        self, env: gym.Env, reward: PathLike | Reward, *, features: str | Callable | None = None
    ) -> None:
        super().__init__(env)
        self.reward = open_reward(reward, features, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seen = copied_rows(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> Any:
        given = np.array(action)
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        seen, self._seen = self._seen, copied_rows(self.observation_space, observation)
        paid = float(pay(self.reward, seen, given, self._seen, terminated, [info])[0])
        return observation, paid, terminated, truncated, {**info, TRUE_REWARD: true_reward}
