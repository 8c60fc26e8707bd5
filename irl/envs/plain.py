"""Any Gymnasium task, one environment after the other."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...demos.layout import row_type
from ...demos.spaces import flatten, width
from ...errors import OnlookerError
from .base import Step
from .info import numbers_in, stack_numbers


class PlainEnvs:
    def __init__(self, name: str, envs: Sequence[gym.Env], seed: np.random.SeedSequence) -> None:
        self.count = len(envs)
        self._name = name
        self._envs = envs
        self._seeds = seed.generate_state(self.count).tolist()
        self._space = envs[0].observation_space
        self._shape = (self.count, width(self._space))
        self._type: Any = row_type(self._space)
        self._is_vector = self._space.shape == self._shape[1:]

    def reset(self) -> np.ndarray:
        observations = np.empty(self._shape, self._type)
        try:
            for i, env in enumerate(self._envs):
                observations[i] = self._flat(env.reset(seed=self._seeds[i])[0])
        except Exception as error:
            raise self._failure(error) from error
        return observations

    def step(self, actions: np.ndarray) -> Step:
        reached, restarted = np.empty((2, *self._shape), self._type)
        rewards = np.empty(self.count)
        terminated, truncated = np.empty((2, self.count), bool)
        infos = []
        space = self._envs[0].action_space
        shaped = actions.reshape(self.count, *space.shape or ()).astype(space.dtype)
        try:
            for i, env in enumerate(self._envs):
                observation, reward, terminated[i], truncated[i], info = env.step(shaped[i])
                rewards[i] = np.asarray(reward).item()
                reached[i] = restarted[i] = self._flat(observation)
                if terminated[i] or truncated[i]:
                    restarted[i] = self._flat(env.reset()[0])
                infos.append(numbers_in(info))
        except Exception as error:
            raise self._failure(error) from error
        return Step(reached, rewards, terminated, truncated, stack_numbers(infos), restarted)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _flat(self, observation: Any) -> np.ndarray:
        return observation if self._is_vector else flatten(self._space, observation)[0]

    def _failure(self, error: Exception) -> OnlookerError:
        return OnlookerError(f"The task {self._name} raised {error!r}. Mend the environment.")
