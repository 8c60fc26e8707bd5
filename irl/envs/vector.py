"""Gymnasium's vector environments as `Envs`, whose every step is a real one.

A next-step autoreset spends a step on the reset, while the other slots take real ones. So a slot
that has ended is reset at once with `reset_mask`. Where that is not known to work, only one slot
of each vector environment is used, and several of them make up the number.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, vector
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from ...errors import OnlookerError
from .base import Step
from .flat import FlatVectorEnv, RowWriter
from .info import join_numbers, numbers_in, stack_numbers
from .layers import layers
from .limits import Limit
from .pool import is_pool

# Wrappers that step and reset as these do keep nothing of an episode that a step depends on.
_STATELESS = (
    vector.VectorWrapper,
    vector.VectorObservationWrapper,
    vector.VectorActionWrapper,
    vector.VectorRewardWrapper,
    RecordEpisodeStatistics,
)


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    try:
        return AutoresetMode(envs.metadata["autoreset_mode"])
    except (KeyError, ValueError):
        raise OnlookerError(
            f"{type(envs).__name__} does not say when it resets, so final observations cannot be "
            "told from first ones. Set its metadata['autoreset_mode'] to an AutoresetMode."
        ) from None


def resets_by_mask(envs: VectorEnv) -> bool:
    *wrappers, base = layers(envs)
    mode = autoreset_mode(envs)
    if mode is AutoresetMode.DISABLED or is_pool(envs):
        return True
    if isinstance(base, AsyncVectorEnv) and not base.shared_memory:
        return mode is AutoresetMode.SAME_STEP  # its workers would reset once more
    return isinstance(base, SyncVectorEnv | AsyncVectorEnv) and all(
        any(getattr(type(wrapper), method) is getattr(known, method) for known in _STATELESS)
        for wrapper in wrappers
        for method in ("step", "reset")
    )


def env_actions(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """A new array of flat actions, in the shape and type of `space`."""
    if actions.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        actions = np.rint(actions)
    return actions.reshape(len(actions), *space.shape or ()).astype(space.dtype)


class VectorEnvs:
    """The first slots of `envs`, one for each seed. Any others repeat the first one's actions."""

    def __init__(self, envs: VectorEnv, seeds: Sequence[int], limit: Limit, truncate: bool) -> None:
        self.count = len(seeds)
        self.envs = envs
        self._seeds, self._limit, self._truncate = list(seeds), limit, truncate
        self._mode, self._by_mask = autoreset_mode(envs), resets_by_mask(envs)
        self._space, self._size = envs.single_observation_space, envs.num_envs
        self._writer = RowWriter(self._space)
        # The step at which each slot's episode reaches the limit, and the first of those.
        self._clock, self._ends, self._first_end = 0, np.zeros(self._size, np.int64), 0
        self._flat = envs if isinstance(envs, FlatVectorEnv) else None
        self._base = layers(envs)[-1]
        self._is_stock = isinstance(self._base, SyncVectorEnv | AsyncVectorEnv)
        if isinstance(self._base, SyncVectorEnv) and self._mode is AutoresetMode.SAME_STEP:
            # A task that reuses its buffer would overwrite the final observation as it resets.
            self._base.envs = [
                gym.wrappers.TransformObservation(env, copy.deepcopy, None)
                for env in self._base.envs
            ]

    def reset(self) -> np.ndarray:
        seed: Any = self._seeds[0]
        if self._is_stock:
            seed = self._seeds + [None] * (self._size - self.count)
        self._begin(slice(None))
        try:
            # EnvPool was seeded when it was made.
            observations, _ = self.envs.reset(seed=None if is_pool(self._base) else seed)
            return self._rows(observations)[: self.count]
        except Exception as error:
            raise self._failure(error) from error

    def step(self, actions: np.ndarray) -> Step:
        return self.restart(self.advance(actions))

    def advance(self, actions: np.ndarray) -> Step:
        """A step of every slot, after which those that ended may still have to `restart`."""
        if self._size > self.count:
            actions = np.concatenate([actions, actions[:1].repeat(self._size - self.count, 0)])
        try:
            self._actions = env_actions(self.envs.single_action_space, actions)
            observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
            next_obs = obs = self._rows(observations)
            terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
            self._ended = terminated | truncated
            numbers = info if self._flat else _numbers(info, self._size)
            if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
                next_obs, numbers = self._before_reset(obs, numbers, info)
            rewards = np.array(rewards, np.float64).reshape(self._size)
        except Exception as error:
            raise self._failure(error) from error
        self._clock += 1
        if self._limit.setting and (truncated & ~terminated & (self._ends > self._clock)).any():
            self._limit.warn_of_earlier_truncation()
        self._due = self._ended
        if self._truncate and self._clock >= self._first_end:
            truncated |= self._ends <= self._clock
            self._due = terminated | truncated
        return Step(next_obs, rewards, terminated, truncated, numbers, obs)

    def restart(self, step: Step) -> Step:
        """`step` for the slots in use, with the first observations of new episodes."""
        if np.count_nonzero(self._due):
            try:
                step = self._restart(step, self._due)
            except Exception as error:
                raise self._failure(error) from error
        return step if self._size == self.count else _first(step, self.count)

    def close(self) -> None:
        self.envs.close()

    def _begin(self, slots: np.ndarray | slice) -> None:
        self._ends[slots] = self._clock + self._limit.steps
        self._first_end = min(self._ends.tolist())

    def _restart(self, step: Step, due: np.ndarray) -> Step:
        self._begin(due)
        if self._mode is AutoresetMode.SAME_STEP:
            due = due & ~self._ended
        if self._by_mask:
            return Step(*step[:-1], self._reset_some(step.observations, due))
        used = slice(self.count)
        if not due[used].any():
            return step
        if self._ended[0] and self._mode is AutoresetMode.NEXT_STEP:
            return step._replace(observations=self._rows(self.envs.step(self._actions)[0]))
        # All that is left is to reset every slot, which truncates the episodes in progress.
        running = ~self._due
        if running[used].any():
            self._limit.warn_of_cutting_all()
        self._begin(slice(None))
        obs = self._rows(self.envs.reset()[0])
        return step._replace(truncated=step.truncated | running, observations=obs)

    def _reset_some(self, obs: np.ndarray, due: np.ndarray) -> np.ndarray:
        if not np.count_nonzero(due):
            return obs
        if self._flat:
            return self._flat.restart(due).copy()
        observations, info = self.envs.reset(options={"reset_mask": due})
        obs = obs.copy()
        if not self._is_stock and is_pool(self._base):  # it answers for these slots alone
            obs[info["env_id"]] = self._writer.batch(self._space, observations, int(due.sum()))
            return obs
        rows = self._rows(observations)
        if not self._is_stock and not np.array_equal(rows[~due], obs[~due]):
            raise ValueError("reset(options={'reset_mask': ...}) changed slots outside the mask")
        obs[due] = rows[due]
        return obs

    def _before_reset(
        self, obs: np.ndarray, numbers: dict[str, np.ndarray], info: Mapping[str, Any]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        if "final_obs" not in info:
            raise ValueError("it resets in the same step, but its info has no 'final_obs'")
        next_obs, finals = obs.copy(), info["final_obs"]
        if isinstance(finals, dict | tuple):  # batched like the observations
            next_obs[self._ended] = self._rows(finals)[self._ended]
        else:
            for index in np.flatnonzero(self._ended):
                self._writer.write(finals[index], next_obs[index])
        if "final_info" not in info:
            return next_obs, numbers
        final = _numbers(info["final_info"], self._size)
        return next_obs, {
            key: np.where(self._ended, final.get(key, np.nan), numbers.get(key, np.nan))
            for key in final | numbers
        }

    def _rows(self, observations: Any) -> np.ndarray:
        if self._flat:
            return observations.copy()
        return self._writer.batch(self._space, observations, self._size)

    def _failure(self, error: Exception) -> OnlookerError:
        return OnlookerError(f"The task {self._limit.task} raised {error!r}. Fix the environment.")


class JoinedEnvs:
    """Several sets of environments as one."""

    def __init__(self, parts: Sequence[VectorEnvs]) -> None:
        self._parts = parts
        *self._edges, self.count = np.cumsum([part.count for part in parts]).tolist()

    def reset(self) -> np.ndarray:
        return np.concatenate([part.reset() for part in self._parts])

    def step(self, actions: np.ndarray) -> Step:
        shares = zip(self._parts, np.split(actions, self._edges), strict=True)
        steps = [part.step(share) for part, share in shares]
        info = join_numbers([step.info for step in steps], [part.count for part in self._parts])
        columns = [name for name in Step._fields if name != "info"]
        joined = {name: np.concatenate([getattr(s, name) for s in steps]) for name in columns}
        return Step(info=info, **joined)

    def close(self) -> None:
        for part in self._parts:
            part.close()


def _first(step: Step, count: int) -> Step:
    next_obs, rewards, terminated, truncated, info, obs = step
    info = {key: values[:count] for key, values in info.items()}
    return Step(
        next_obs[:count], rewards[:count], terminated[:count], truncated[:count], info, obs[:count]
    )


def _numbers(info: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    """The keys with one number a slot. Gymnasium marks the slots that have `key` in `_key`."""
    if isinstance(info, list):  # from DictInfoToList
        return stack_numbers([numbers_in(each) for each in info])
    return {
        key: np.where(info.get(f"_{key}", True), values.astype(np.float64), np.nan)
        for key, values in info.items()
        if isinstance(values, np.ndarray) and values.shape == (count,)
        if values.dtype.kind in "biuf" and not (key.startswith("_") and key[1:] in info)
    }
