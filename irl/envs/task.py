"""A task: a source of environments, checked once, from which any number of them can be opened."""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import field, replace
from typing import Any, TypeAlias, Union

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from ...demos.layout import row_type
from ...demos.origin import Origin
from ...demos.spaces import ACTION_SPACES, space_to_json
from ...errors import OnlookerError, import_named
from ...features.base import Transitions, check_column
from ..settings import Count, as_json, check_count, configure, settings_class
from . import grid, small_tasks, suite_tasks  # noqa: F401 (importing them registers their tasks)
from .backends import Singles, Vectors
from .base import Envs
from .names import importable_name
from .reward_free import RewardFreeEnv, RewardFreeEnvs
from .sources import Source, check_distinct, named_object, resolve
from .timestep import TimedEnv, TimedEnvs, timed_space

TaskSource: TypeAlias = Union["Task", str, gym.Env, VectorEnv, Callable[..., Any]]


@settings_class
class TaskSettings:
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # for gymnasium.make or the factory
    max_episode_steps: Count | None = None  # by default the task's own limit
    batched: bool = True  # false forces plain Gymnasium
    true_reward: str | None = None  # module:function, in place of the task's own reward
    add_timestep: bool = False  # observations end with the share of the time limit that has passed


class Task:
    """What is learned: an environment's spaces, dynamics, reward and time limit.

    `source` is a Gymnasium id, `module:EnvId`, `module:function`, `envpool:ID`, `atari:Game`, an
    environment, a vector environment, a function or class that makes either, or another task. An
    object is copied, and itself neither stepped nor closed. `settings` may be a dict, with the keys
    env_kwargs, max_episode_steps, batched, true_reward and add_timestep.

    Attributes:
        name: The same in every process. It is the text given, if the source was text.
        observation_space, action_space: Those of one environment.
        time_limit: The steps after which an episode is truncated.
        settings: The five settings above.
    """

    def __init__(
        self, source: TaskSource, settings: TaskSettings | dict[str, Any] | None = None
    ) -> None:
        self.settings = _as_settings(settings)
        self._reward_free = False
        self._source, sample = self._find(source)
        backend = Vectors if isinstance(sample, VectorEnv) else Singles
        with closing(sample):
            used = replace(self.settings, env_kwargs=self._arguments)
            self._backend = backend(self._source, used, sample)
        self.name: str = self._backend.name
        self.observation_space: gym.Space = self._backend.observation_space
        if self.settings.add_timestep:
            self.observation_space = timed_space(self.observation_space)
        self.action_space: gym.Space = self._backend.action_space
        self.time_limit: int = self._backend.limit.steps
        self.kind = self._backend.kind  # the class that is stepped: a wrapper, if there is one
        self.in_processes = self._backend.in_processes
        space_to_json(self.observation_space)
        self.row_type = row_type(self.observation_space)
        if not isinstance(self.action_space, ACTION_SPACES):
            raise OnlookerError(
                f"{self.name} has actions {self.action_space}. "
                "Wrap it so that they are Box, Discrete, MultiDiscrete or MultiBinary."
            )
        named = self.settings.true_reward
        self._own_reward = import_named(named) if named else None

    @classmethod
    def of(
        cls, source: TaskSource, settings: TaskSettings | dict[str, Any] | None = None
    ) -> "Task":
        """As `Task(...)`, but a task that `settings` would not change is returned as it is."""
        settings = _as_settings(settings)
        if isinstance(source, Task) and not _changes(source.settings, settings):
            return source
        return cls(source, settings)

    @classmethod
    def vector(
        cls,
        factory: Callable[..., VectorEnv],
        name: str | None = None,
        settings: TaskSettings | dict[str, Any] | None = None,
    ) -> "Task":
        """The task of `factory(n, seed, **env_kwargs)`, a new vector environment of n slots."""
        if not callable(factory):
            raise OnlookerError(
                f"Task.vector takes a function of (n, seed), not {type(factory).__name__}. "
                "A vector environment itself is passed as a task without it."
            )
        source: Any = Source(factory, name or importable_name(factory), factory, sized=True)
        return cls(source, settings)

    @property
    def source(self) -> Any:
        """The text, object or function given. In another process, an object is a copy."""
        if self._reward_free:
            return self
        return self._source.make({}) if self._source.given is None else self._source.given

    @property
    def origin(self) -> Origin:
        """What results remember of the task that they were made on."""
        env_kwargs = as_json(self.settings)["env_kwargs"]
        return Origin(self.name, env_kwargs, self.time_limit, self.settings.true_reward)

    def make(self, **overrides: Any) -> gym.Env:
        """One new Gymnasium environment, with the time limit. `overrides` join env_kwargs.

        It gives the environment's own reward, whatever the setting true_reward says.
        """
        env = self._backend.make(**overrides)
        env = TimedEnv(env, self.time_limit) if self.settings.add_timestep else env
        return RewardFreeEnv(env) if self._reward_free else env

    def open(
        self, count: int, seed: int | np.random.SeedSequence, threads: int = 1, steps: int = 0
    ) -> Envs:
        """`count` environments that step together, on flat rows. `Runner` keeps their steps.

        Worker processes share them if the `steps` that are expected of all make that worthwhile.
        """
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(seed)
        count = check_count("The number of environments", count)
        envs = self._backend.open(count, seed, threads, steps)
        if self.settings.add_timestep:
            envs = TimedEnvs(envs, self.observation_space, self.time_limit)
        return RewardFreeEnvs(envs) if self._reward_free else envs

    def unpaid(self) -> "Task":
        """The same task without its reward, for methods, which must not see the true one."""
        task = copy.copy(self)
        task._reward_free, task._own_reward = True, None
        return task

    def true_rewards(self, transitions: Transitions, env_rewards: np.ndarray) -> np.ndarray:
        """The environment's rewards, unless the user has put a reward in their place."""
        if self._reward_free:
            return np.zeros(len(env_rewards))
        if self._own_reward is None:
            return env_rewards
        subject = f"The reward {self.settings.true_reward}"
        try:
            rewards = np.asarray(self._own_reward(*transitions), np.float64)
        except Exception as error:
            raise OnlookerError(f"{subject} raised {error!r}. Fix the function.") from error
        check_column(rewards, len(env_rewards), subject)
        return rewards

    def __repr__(self) -> str:
        return f"Task({self.name!r}, time_limit={self.time_limit})"

    def _find(self, given: Any) -> tuple[Source, Any]:
        """The source that `given` leads to, and one environment made from it."""
        text = given if isinstance(given, str) else None
        if text and (found := named_object(text)) is not None:
            given = found
        if isinstance(given, Task):
            source = self._adopt(given)
        else:
            source = given if isinstance(given, Source) else resolve(given)
        source = source.outer or source
        if text:
            source = replace(source, given=text, name=text)
        if source.is_object and self.settings.env_kwargs:
            raise OnlookerError(
                "env_kwargs cannot change an environment that is already made. "
                "Drop them, or pass a factory that takes them."
            )
        self._arguments = self.settings.env_kwargs
        sample = source.make(self._arguments, 2)
        if isinstance(sample, Task):
            # The function has used env_kwargs, and the task that it returned brings its own.
            name, used = source.name or sample.name, self._arguments
            source = replace(self._adopt(sample), given=source.given, name=name, outer=source)
            self.settings = replace(self.settings, env_kwargs=used)
            self._arguments = sample._arguments
            sample = source.make(self._arguments, 2)
        if not (source.is_id or source.is_object or source.is_pool):
            second = source.make(self._arguments, 2)
            check_distinct([sample, second])  # first, lest the user's own object be closed
            second.close()
        return source, sample

    def _adopt(self, task: "Task") -> Source:
        self.settings = replace(task.settings, **_changes(task.settings, self.settings))
        self._reward_free = task._reward_free
        return task._source


def _as_settings(settings: TaskSettings | dict[str, Any] | None) -> TaskSettings:
    return settings if isinstance(settings, TaskSettings) else configure(settings, TaskSettings)[0]


def _changes(own: TaskSettings, given: TaskSettings) -> dict[str, Any]:
    """The settings that are given anew. A default changes nothing, and env_kwargs add up."""
    given = replace(given, env_kwargs=own.env_kwargs | given.env_kwargs)
    old, new, default = as_json(own), as_json(given), as_json(TaskSettings())
    return {key: getattr(given, key) for key in new if new[key] not in (old[key], default[key])}
