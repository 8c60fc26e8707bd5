"""A recovered reward in a Gymnasium environment."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ...demos.files import PathLike
from ...errors import OnlookerError
from ..envs.vec_steps import copied_rows
from ..models.reward import Reward
from ..recording.surroundings import Surroundings
from .substitute import TRUE_REWARD, reward_for, rewards_of


class RewardWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Gives `reward`, the folder of `recover`, a Reward or a function, in place of the task's own.

    Put it beneath wrappers that change observations. The task's own reward moves to
    `info["true_reward"]`. `features` and `network` are as in `load_reward`.
    """

    def __init__(
        self,
        env: gym.Env,
        reward: PathLike | Reward | Callable,
        *,
        features: str | Callable | None = None,
        network: Any = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise OnlookerError(
                f"RewardWrapper takes one Gymnasium environment, not a {type(env).__name__}. "
                "Wrap each environment inside it, or use VecRewardWrapper."
            )
        gym.Wrapper.__init__(self, env)
        surroundings = Surroundings.of(env)
        self.reward = reward_for(env, surroundings, reward, features, network)
        self._resets_itself, self._has_ended = surroundings.resets_itself, False
        if isinstance(reward, str | os.PathLike) and Path(reward).exists():
            reward = str(Path(reward).absolute())  # so that the spec is JSON, and holds anywhere
        gym.utils.RecordConstructorArgs.__init__(
            self, reward=reward, features=features, network=network, _disable_deepcopy=True
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._obs, self._has_ended = copied_rows(self.observation_space, observation), False
        return observation, info

    def step(self, action: Any) -> Any:
        if not hasattr(self, "_obs"):
            raise gym.error.ResetNeeded("Call reset on the RewardWrapper before step.")
        given = np.array(action)
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        obs, self._obs = self._obs, copied_rows(self.observation_space, observation)
        was_reset = self._has_ended and self._resets_itself
        self._has_ended = terminated or truncated
        reward = 0.0
        if not was_reset:
            reward = float(rewards_of(self.reward, obs, given, self._obs, terminated, [info])[0])
        return observation, reward, terminated, truncated, {**info, TRUE_REWARD: true_reward}
