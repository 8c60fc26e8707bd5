"""What the user can say about a foreign file, and the limit on what it may ask us to allocate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
from gymnasium import spaces

from ..errors import OnlookerError


class TaskLike(Protocol):
    """What reading needs to know about the task that the user named."""

    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    time_limit: int


@dataclass
class KnownTask:
    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    time_limit: int

    @classmethod
    def look_up(cls, name: str) -> "KnownTask":
        try:
            env = gym.make(name, disable_env_checker=True)
        except (gym.error.Error, ImportError) as error:
            raise OnlookerError(
                f"Cannot make the task {name!r}: {error} Give a Gymnasium id such as Reacher-v5."
            ) from error
        env.close()
        limit = (env.spec and env.spec.max_episode_steps) or 0
        return cls(name, env.observation_space, env.action_space, limit)


class Declared(NamedTuple):
    """An array as its file's header describes it."""

    name: str
    shape: tuple[int, ...]
    itemsize: int

    @property
    def size(self) -> int:
        # Narrower numbers are widened to float32 in reading.
        return math.prod(self.shape) * max(self.itemsize, 4)


@dataclass(frozen=True, kw_only=True)
class ReadSettings:
    discrete_actions: int | None = None  # how many there are, where no task says so
    clipped_actions: bool | None = None  # by default inferred from piles at the extremes
    episode_steps: int | None = None  # the time limit of the recording; by default the task's
    columns: dict[str, Any] = field(default_factory=dict)  # {our name: a table's name or names}
    decimal: str | None = None  # "." or ",", where a table's numbers leave it open
    observation_keys: tuple[str, ...] = ()  # robomimic, LeRobot: which to use, in this order
    split: str | None = None  # robomimic: the name of a mask
    max_gigabytes: float = 4.0  # of arrays, as the file declares them

    def __post_init__(self) -> None:
        for name in ("discrete_actions", "episode_steps", "max_gigabytes"):
            value = getattr(self, name)
            if value is not None and value <= 0:
                raise OnlookerError(f"The setting {name} must be above 0, not {value}.")
        if self.decimal not in (None, ".", ","):
            raise OnlookerError(f"The setting decimal must be '.' or ',', not {self.decimal!r}.")

    def check_size(self, arrays: Iterable[Declared]) -> None:
        """Refuse before anything is allocated."""
        declared = list(arrays)
        gigabytes = sum(array.size for array in declared) / 1e9
        if gigabytes > self.max_gigabytes:
            largest = max(declared, key=lambda array: array.size)
            raise OnlookerError(
                f"It declares {gigabytes:,.3g} GB of arrays (the largest is {largest.name}, of "
                f"shape {largest.shape}), above the limit of {self.max_gigabytes:g} GB. "
                f"If that is right, pass --set max_gigabytes={math.ceil(gigabytes)}."
            )
