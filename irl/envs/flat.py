"""Copies of a single environment as one Gymnasium vector environment of flat rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ...demos.layout import row_type
from ...demos.spaces import leaves, width
from .info import numbers_in, stack_numbers
from .layers import is_bare


class RowWriter:
    """Flattens observations, and refuses those that their space would misread."""

    def __init__(self, space: spaces.Space) -> None:
        parts = leaves(space)
        starts = np.cumsum([0, *map(width, parts.values())]).tolist()
        self.width: int = starts[-1]
        self.type: Any = row_type(space)
        self._leaves = [
            (keys, leaf, slice(starts[i], starts[i + 1]), _counts(leaf))
            for i, (keys, leaf) in enumerate(parts.items())
        ]

    def write(self, observation: Any, row: np.ndarray) -> None:
        for keys, leaf, columns, counts in self._leaves:
            value = observation
            for key in keys:
                value = value[key]
            array = np.asarray(value)
            if array.shape != leaf.shape and _squeezed(array.shape) != _squeezed(leaf.shape):
                raise ValueError(
                    f"an observation has the shape {array.shape}, but its space {leaf.shape}"
                )
            if counts is None:
                row[columns] = array.ravel()
                continue
            row[columns], start = 0, columns.start
            for number, (first, count) in zip(array.ravel().tolist(), counts, strict=True):
                if number - first not in range(count):
                    raise ValueError(f"the observation {value} lies outside its space {leaf}")
                row[start + int(number) - first] = 1
                start += count

    def batch(self, space: spaces.Space, observations: Any, count: int) -> np.ndarray:
        """New rows from a batch of `count` observations of `space`."""
        if type(space) is spaces.Box and getattr(observations, "shape", ()) == (
            count,
            *space.shape,
        ):
            return np.array(observations, self.type).reshape(count, -1)
        rows = np.empty((count, self.width), self.type)
        for index, row in enumerate(rows):
            self.write(_pick(space, observations, index), row)
        return rows


class FlatEnv(gym.Wrapper):
    """Writes each observation into `row` at once, since a task may reuse its buffer."""

    def __init__(self, env: gym.Env, writer: RowWriter, space: spaces.Box, row: np.ndarray) -> None:
        super().__init__(env)
        own = env.observation_space
        self.observation_space = space
        self._writer, self._row = writer, row
        self._plain = space.shape if isinstance(own, spaces.Box) and len(own.shape) == 1 else False
        # The wrappers that Gymnasium adds only cost time: `VectorEnvs` then keeps the limit.
        self._step = (env.unwrapped if is_bare(env) else env).step

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._writer.write(self.env.reset(seed=seed)[0], self._row)
        return self._row, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self._step(action)
        if getattr(observation, "shape", None) == self._plain:
            self._row[...] = observation
        else:
            self._writer.write(observation, self._row)
        if not isinstance(reward, float):
            reward = np.asarray(reward).item()
        return self._row, reward, bool(terminated), bool(truncated), info and numbers_in(info)


class FlatVectorEnv(SyncVectorEnv):
    """A SyncVectorEnv that resets only when told to, and whose rows are written in place.

    Stacking them in each step would slow small tasks by a fifth. Gymnasium's info would also hold
    a key's floats in the first value's type, even an integer, so here it is floats, with NaN
    where a step lacks the key.
    """

    def __init__(self, envs: Sequence[gym.Env], observation_space: spaces.Space) -> None:
        writer = RowWriter(observation_space)
        low, high = (0, 255) if writer.type is np.uint8 else (-np.inf, np.inf)
        space = spaces.Box(low, high, (writer.width,), writer.type)
        self._rows: np.ndarray = np.empty((len(envs), writer.width), writer.type)
        makers = [partial(FlatEnv, env, writer, space, self._rows[i]) for i, env in enumerate(envs)]
        super().__init__(makers, copy=False, autoreset_mode=AutoresetMode.DISABLED)

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        steps = [env.step(actions[index]) for index, env in enumerate(self.envs)]
        _, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        return (
            self._rows,
            rewards,
            terminated,
            truncated,
            stack_numbers(infos) if any(infos) else {},
        )

    def restart(self, mask: np.ndarray) -> np.ndarray:
        """The rows after `reset(options={"reset_mask": mask})`."""
        for index in mask.nonzero()[0].tolist():
            self.envs[index].reset()
        return self._rows


def _counts(leaf: spaces.Space) -> list[tuple[int, int]] | None:
    """The first value and the number of values of each part that is written one-hot."""
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return None
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return list(zip(np.ravel(leaf.start).tolist(), np.ravel(counts).tolist(), strict=True))


def _squeezed(shape: Any) -> list[int]:
    return [length for length in shape if length != 1]


def _pick(space: spaces.Space, observations: Any, index: int) -> Any:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return observations[index]
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return {key: _pick(part, observations[key], index) for key, part in parts}
