"""The steps that a learner keeps, to learn from them again."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

from ...demos.layout import pack_rows, row_type, unpack_rows
from ...demos.spaces import width
from ...errors import OnlookerError
from ..envs.rollout import Rollout

MOST_REPLAY_GIGABYTES = 16
_OBSERVED = ("observations", "next_observations")

T = TypeVar("T")


class Batch(NamedTuple, Generic[T]):
    """Of arrays or of tensors."""

    observations: T
    actions: T  # in the learner's own coding
    rewards: T
    next_observations: T
    terminated: T  # not by a time limit


class ReplayBuffer:
    """A ring of (time, environment) arrays."""

    def __init__(self, space: spaces.Space, n_envs: int, size: int) -> None:
        step_bytes = 2 * width(space) * np.dtype(row_type(space)).itemsize
        if size > (most := MOST_REPLAY_GIGABYTES * 2**30 // step_bytes):
            raise OnlookerError(
                f"A replay buffer of {size:,} such observations needs over "
                f"{MOST_REPLAY_GIGABYTES} GB. Set buffer_size to at most {most}."
            )
        self._space, self._n_envs = space, n_envs
        self._length = max(size // n_envs, 1)
        self._columns: dict[str, np.ndarray] = {}
        self._time = 0  # steps that each environment has added

    def add(self, rollout: Rollout, actions: np.ndarray, rewards: np.ndarray) -> None:
        """`actions` has the shape (time, environment, …); the others are rows of the rollout."""
        obs, _, next_obs, terminated, _ = rollout.transitions
        rows = {
            "observations": obs,
            "rewards": rewards.astype(np.float32),
            "next_observations": next_obs,
            "terminated": terminated,
            "episode": rollout.episode,
        }
        by_time = {
            name: column.reshape(self._n_envs, -1, *column.shape[1:]).swapaxes(0, 1)
            for name, column in rows.items()
        }
        self._write({**by_time, "actions": actions}, self._time + np.arange(len(actions)))
        self._time += len(actions)

    def sample(self, rng: np.random.Generator, count: int) -> Batch[np.ndarray]:
        return self._at(*self._draw(rng, count))

    def windows(
        self, rng: np.random.Generator, count: int, length: int
    ) -> tuple[Batch[np.ndarray], np.ndarray]:
        """Runs of steps of one episode, shape (count, length, …), and a mask of those that count.

        A window is padded at its end. Its first half only warms up a memory, unless it begins
        with its episode, where a blank memory is right.
        """
        time, env = (column[:, None] for column in self._draw(rng, count))
        warmup = length // 2
        lead = self._same_episode(time - np.arange(1, warmup + 2), time, env).sum(1, keepdims=True)
        times = time - np.minimum(lead, warmup) + np.arange(length)
        inside = self._same_episode(times, time, env)
        counted = inside & ((times >= time) | (lead <= warmup))
        return self._at(np.where(inside, times, time), env), counted

    def state(self) -> dict[str, np.ndarray]:
        arrays = {name: column[: self._time] for name, column in self._columns.items()}
        for name in arrays.keys() & _OBSERVED:
            arrays |= pack_rows(name, arrays[name], self._space)
        arrays["time"] = np.array([self._time])
        return {f"replay.{name}": array for name, array in arrays.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        arrays = {k.removeprefix("replay."): v for k, v in state.items() if k.startswith("replay.")}
        columns = {n: unpack_rows(n, arrays, self._space) for n in (*Batch._fields, "episode")}
        self._write(columns, np.arange(len(columns["episode"])))
        self._time = arrays["time"].item()

    def _write(self, columns: dict[str, np.ndarray], times: np.ndarray) -> None:
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self._length, *values.shape[1:]), values.dtype)
            self._columns[name][times % self._length] = values

    @property
    def _oldest(self) -> int:
        return max(self._time - self._length, 0)

    def _draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        return rng.integers(self._oldest, self._time, count), rng.integers(self._n_envs, size=count)

    def _at(self, times: np.ndarray, envs: np.ndarray) -> Batch[np.ndarray]:
        rows = times % self._length * self._n_envs + envs
        columns = (self._columns[name] for name in Batch._fields)
        return Batch(*(each.reshape(-1, *each.shape[2:]).take(rows, axis=0) for each in columns))

    def _same_episode(self, times: np.ndarray, time: np.ndarray, env: np.ndarray) -> np.ndarray:
        episode = self._columns["episode"]
        same = episode[times % self._length, env] == episode[time % self._length, env]
        return same & (times >= self._oldest) & (times < self._time)
