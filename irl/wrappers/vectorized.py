"""A recovered reward in a Stable-Baselines3 VecEnv."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
    is_vecenv_wrapped,
)

from ...demos.files import PathLike
from ...errors import OnlookerError
from ..envs.vec_steps import copied_rows, outcome
from ..models.reward import Reward
from ..recording.surroundings import Surroundings
from .substitute import TRUE_REWARD, reward_for, rewards_of


class VecRewardWrapper(VecEnvWrapper):
    """`RewardWrapper` for a VecEnv: one call of the reward serves all its environments."""

    def __init__(
        self,
        venv: VecEnv,
        reward: PathLike | Reward | Callable,
        *,
        features: str | Callable | None = None,
        network: Any = None,
    ) -> None:
        if not isinstance(venv, VecEnv):
            raise OnlookerError(
                f"VecRewardWrapper takes a VecEnv of Stable-Baselines3, not a "
                f"{type(venv).__name__}. Put RewardWrapper around each environment."
            )
        for kind in (VecNormalize, VecTransposeImage):
            if is_vecenv_wrapped(venv, kind):
                raise OnlookerError(
                    "A reward needs raw observations. Wrap in this order: "
                    f"{kind.__name__}(VecRewardWrapper(envs, reward))."
                )
        super().__init__(venv)
        self.reward = reward_for(venv, Surroundings.of_vec(venv), reward, features, network)

    def reset(self) -> Any:
        observations = self.venv.reset()
        self._obs = copied_rows(self.observation_space, observations)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, true_rewards, dones, infos = self.venv.step_wait()
        step = outcome(self.observation_space, observations, dones, infos)
        rewards = rewards_of(self.reward, self._obs, self._actions, *step[:2], infos)
        self._obs = step.restarted
        for info, true_reward in zip(infos, true_rewards, strict=True):
            info[TRUE_REWARD] = float(true_reward)
        return observations, rewards.astype(np.float32), dones, infos
