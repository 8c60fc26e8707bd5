"""The setting add_timestep: observations end with the share of the time limit that has passed."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...demos.layout import row_type
from .base import Envs, Step


def timed_space(space: spaces.Space) -> spaces.Space:
    """A longer vector, or else a Dict. Either way the time is the last number of a flat row."""
    if not _is_vector(space):
        return spaces.Dict(observation=space, timestep=spaces.Box(0, 1, (1,)))
    assert isinstance(space, spaces.Box)
    kind: Any = np.result_type(space.dtype, np.float32)
    low, high = (np.append(*pair).astype(kind) for pair in ((space.low, 0), (space.high, 1)))
    return spaces.Box(low, high, dtype=kind)


class TimedEnv(gym.Wrapper):
    def __init__(self, env: gym.Env, limit: int) -> None:
        super().__init__(env)
        self.observation_space = timed_space(env.observation_space)
        self._limit, self._age = limit, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._age = 0
        return self._timed(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        self._age += 1
        return self._timed(observation), *rest

    def _timed(self, observation: Any) -> Any:
        time = np.array([self._age / self._limit], np.float32)
        if _is_vector(self.env.observation_space):
            return np.append(observation, time).astype(self.observation_space.dtype)
        return {"observation": observation, "timestep": time}


class TimedEnvs:
    def __init__(self, envs: Envs, space: spaces.Space, limit: int) -> None:
        self.count, self.close = envs.count, envs.close
        self._envs, self._type, self._limit = envs, row_type(space), limit
        self._ages = np.zeros(envs.count)

    def reset(self) -> np.ndarray:
        self._ages[:] = 0
        return self._timed(self._envs.reset())

    def step(self, actions: np.ndarray) -> Step:
        step = self._envs.step(actions)
        self._ages += 1
        next_obs = self._timed(step.next_observations)
        self._ages[step.terminated | step.truncated] = 0
        return step._replace(
            next_observations=next_obs, observations=self._timed(step.observations)
        )

    def _timed(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([rows, self._ages[:, None] / self._limit], dtype=self._type)


def _is_vector(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1
