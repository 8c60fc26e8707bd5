"""A recovered reward in a Stable-Baselines3 VecEnv."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize

from ...demos.files import PathLike
from ...errors import OnlookerError
from ..envs.vec_steps import copied_rows, outcome
from ..models.reward import Reward
from .substitute import TRUE_REWARD, open_reward, pay


class VecRewardWrapper(VecEnvWrapper):
    """`RewardWrapper` for a VecEnv: one call of the reward serves all its environments."""

    def __init__(
        self, venv: VecEnv, reward: PathLike | Reward, *, features: str | Callable | None = None
    ) -> None:
        if unwrap_vec_normalize(venv):
            raise OnlookerError(
                "A reward needs raw observations. Wrap in this order: "
                "VecNormalize(VecRewardWrapper(envs, reward))."
            )
        super().__init__(venv)
        self.reward = open_reward(reward, features, venv)

    def reset(self) -> Any:
        observations = self.venv.reset()
        self._seen = copied_rows(self.observation_space, observations)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, true_rewards, dones, infos = self.venv.step_wait()
        step = outcome(self.observation_space, observations, dones, infos)
        paid = pay(self.reward, self._seen, self._actions, step.reached, step.terminated, infos)
        self._seen = step.following
        for info, true_reward in zip(infos, true_rewards, strict=True):
            info[TRUE_REWARD] = float(true_reward)
        return observations, paid.astype(np.float32), dones, infos
