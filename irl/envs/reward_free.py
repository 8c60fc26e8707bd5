"""A task's environments as a method gets them: the same dynamics, and nothing of the reward."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np

from .base import Envs, Step
from .layers import own_layers

# Words in a key of `info` that mark a reward, one of its terms or an episode's statistics.
_REWARD_WORDS = re.compile(
    r"reward|return|penalt|bonus|payoff|\b(r|rew|rews|rwd|ret|costs?|scores?)\b|^episode$"
)
_SAME_DYNAMICS = (gym.RewardWrapper, gym.wrappers.RecordEpisodeStatistics)


def without_rewards(info: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: without_rewards(value) if isinstance(value, Mapping) else value
        for key, value in info.items()
        if not _is_about_reward(str(key))
    }


class RewardFreeEnv(gym.Env):
    """No wrapper, whose `unwrapped` or `spec` would lead back to the reward."""

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata, self.render_mode = env.metadata, env.render_mode
        *wrappers, base = own_layers(env)
        # A table describes the task only if no wrapper changes what it lists.
        if all(isinstance(wrapper, _SAME_DYNAMICS) for wrapper in wrappers):
            if (table := _reward_free_table(getattr(base, "P", None))) is not None:
                self.P = table
            if hasattr(base, "initial_state_distrib"):
                self.initial_state_distrib = base.initial_state_distrib

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        observation, info = self._env.reset(seed=seed, options=options)
        return observation, without_rewards(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, _, terminated, truncated, info = self._env.step(action)
        return observation, 0.0, terminated, truncated, without_rewards(info)

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


class RewardFreeEnvs:
    def __init__(self, envs: Envs) -> None:
        self.count = envs.count
        self._envs = envs

    def reset(self) -> np.ndarray:
        return self._envs.reset()

    def step(self, actions: np.ndarray) -> Step:
        step = self._envs.step(actions)
        return step._replace(rewards=np.zeros(self.count), info=without_rewards(step.info))

    def close(self) -> None:
        self._envs.close()


@lru_cache(maxsize=1024)
def _is_about_reward(key: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", key)  # as in ctrlCost and ctrl_cost
    return bool(_REWARD_WORDS.search(words.lower().strip()))


def _reward_free_table(table: Any) -> Any:
    """`table[state][action]` lists (probability, next state, reward, terminated). Else None."""
    try:
        return _mapped(
            table, lambda row: _mapped(row, lambda each: [(p, s, 0.0, t) for p, s, _, t in each])
        )
    except (TypeError, ValueError):
        return None


def _mapped(values: Any, function: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: function(value) for key, value in values.items()}
    return [function(value) for value in values]
