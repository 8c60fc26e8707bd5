"""What the user can say about a foreign file, and the limit on what it may ask us to allocate."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
from gymnasium import spaces

from ..errors import OnlookerError
from .origin import Origin

STACKED, PARALLEL, FLAT = "episodes,steps", "steps,envs", "steps"
_CHOICES = {
    "decimal": (".", ","),
    "axes": (STACKED, PARALLEL, FLAT),
    "dummy_action": ("first", "last", "neither"),
}
_POSITIVE = (
    *("discrete_actions", "episode_steps", "max_gigabytes", "interleaved_envs"),
    *("stage_steps", "log_steps", "n_demos"),
)


class TaskLike(Protocol):
    """What reading needs to know about the task that the user named."""

    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    time_limit: int

    @property
    def origin(self) -> Origin: ...


@dataclass
class KnownTask:
    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    time_limit: int
    origin: Origin

    @classmethod
    def of(cls, source: Any) -> "KnownTask":
        """From an id, a task, an environment (a vector one too) or a function that makes one."""
        if isinstance(source, str | type) or not hasattr(source, "observation_space"):
            with closing(_make(source)) as env:
                known = cls.of(env)
            if isinstance(source, str):
                return replace(known, name=source, origin=replace(known.origin, task=source))
            return known
        prefix = "single_" if hasattr(source, "single_action_space") else ""
        both = [getattr(source, f"{prefix}{name}_space") for name in ("observation", "action")]
        if hasattr(source, "time_limit") and hasattr(source, "name"):
            origin = getattr(source, "origin", Origin(source.name, None, source.time_limit))
        elif spec := getattr(source, "spec", None):
            origin = Origin(spec.id, own_kwargs(spec.id, spec.kwargs), spec.max_episode_steps)
        else:
            origin = Origin()
        name = origin.task or type(getattr(source, "unwrapped", source)).__name__
        return cls(name, both[0], both[1], origin.time_limit or 0, origin)


def own_kwargs(task: str | None, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON, and without those that the id implies or that leave the dynamics alone."""
    spec = gym.registry.get((task or "").rpartition(":")[2])
    given, usual = json.loads(json.dumps([kwargs, spec.kwargs if spec else {}], default=repr))
    return {
        name: value
        for name, value in given.items()
        if name not in ("render_mode", "vectorization_mode", "num_envs")
        and (name not in usual or usual[name] != value)
    }


def _make(source: Any) -> Any:
    try:
        env = gym.make(source, disable_env_checker=True) if isinstance(source, str) else source()
        env.observation_space  # noqa: B018
    except Exception as error:
        raise OnlookerError(
            f"Cannot make the task {source!r}: {str(error).rstrip('.')}. "
            "Give an environment, or a Gymnasium id such as Reacher-v5."
        ) from error
    return env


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
    columns: dict[str, Any] = field(default_factory=dict)  # {our name: the file's name or names}
    decimal: str | None = None  # "." or ",", where a table's numbers leave it open
    observation_keys: tuple[str, ...] = ()  # the parts of a dict observation to use, in this order
    split: str | None = None  # robomimic: the name of a mask
    max_gigabytes: float = 4.0  # of arrays, as the file declares them
    axes: str | None = None  # what the leading axes of arrays count; by default inferred
    dummy_action: str | None = None  # which of each episode's actions is one; by default inferred
    interleaved_envs: int | None = None  # how many environments take turns, one row each
    rows_are_steps: bool | None = None  # true takes no row for padding, a reset or a seam
    observation_names: tuple[str, ...] = ()  # one for each column of an observation
    stage_steps: int | None = None  # cuts a log that marks no stages into stages of this size
    log_steps: int | None = None  # only so many of the first steps are used, in whole stages
    n_demos: int | None = None  # only so many of the first episodes are used

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            value = getattr(self, name)
            if value is not None and value <= 0:
                raise OnlookerError(f"The setting {name} must be above 0, not {value}.")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                allowed = " or ".join(map(repr, choices))
                raise OnlookerError(f"The setting {name} must be {allowed}, not {value!r}.")

    def changed(self) -> list[str]:
        """The names of those that differ from their defaults."""
        usual = ReadSettings()
        return [f.name for f in fields(self) if getattr(self, f.name) != getattr(usual, f.name)]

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
