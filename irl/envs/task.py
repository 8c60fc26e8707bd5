"""A task: a Gymnasium id, checked once, from which any number of environments can be opened."""

import copy
import logging
import warnings
from collections.abc import Callable
from dataclasses import field
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...demos.layout import row_type
from ...demos.origin import Origin
from ...demos.spaces import ACTION_SPACES, space_to_json
from ...errors import OnlookerError, import_named
from ...features.base import Transitions, check_column
from ..settings import Count, as_json, settings_class
from . import grid, small_tasks  # noqa: F401 (importing them registers their tasks)
from .base import Envs
from .batched import batched_form
from .plain import PlainEnvs

FALLBACK_TIME_LIMIT = 1000

log = logging.getLogger(__name__)


@settings_class
class TaskSettings:
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # passed to gymnasium.make
    max_episode_steps: Count | None = None  # by default the task's own limit
    batched: bool = True  # false forces plain Gymnasium
    true_reward: str | None = None  # module:function, in place of the task's own reward


class Task:
    def __init__(self, name: str, settings: TaskSettings | None = None) -> None:
        self.name = self.source = name
        self.settings = settings = settings or TaskSettings()
        self._own_reward: Callable[..., np.ndarray] | None = (
            import_named(settings.true_reward) if settings.true_reward else None
        )
        self.time_limit = settings.max_episode_steps or 0
        with self.make() as env:
            self.observation_space = env.observation_space
            self.action_space = env.action_space
            self._batched = batched_form(env) if settings.batched else None
            self.kind = type(env.unwrapped).__name__
            self.time_limit = (env.spec and env.spec.max_episode_steps) or 0
        if not self.time_limit:
            self.time_limit = FALLBACK_TIME_LIMIT
            log.warning(
                "%s has no time limit, so episodes are cut after %d steps. "
                "Change that with --set max_episode_steps=N.",
                name,
                self.time_limit,
            )
        space_to_json(self.observation_space)
        self.row_type = row_type(self.observation_space)
        if not isinstance(self.action_space, ACTION_SPACES):
            raise OnlookerError(
                f"{name} has actions {self.action_space}. "
                "Wrap it so that they are Box, Discrete or MultiDiscrete."
            )

    @classmethod
    def of(cls, source: Any, settings: TaskSettings | None = None) -> "Task":
        """The task that `source` stands for. A Task keeps the settings that are not given anew."""
        if not isinstance(source, Task):
            return cls(source, settings)
        default = vars(TaskSettings())
        given = {k: v for k, v in vars(settings or TaskSettings()).items() if v != default[k]}
        merged = TaskSettings(**vars(source.settings) | given)
        return source if merged == source.settings else cls(source.source, merged)

    @property
    def origin(self) -> Origin:
        env_kwargs = as_json(self.settings)["env_kwargs"]
        return Origin(self.name, env_kwargs, self.time_limit, self.settings.true_reward)

    def make(self, **overrides: Any) -> gym.Env:
        """One plain Gymnasium environment."""
        arguments = {**self.settings.env_kwargs, **overrides}
        # Compiling some stock models prints a notice and leaves a log file in the working folder.
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(log.debug)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is out of date")
                return gym.make(
                    self.name,
                    max_episode_steps=self.time_limit or None,
                    disable_env_checker=True,
                    **arguments,
                )
        except Exception as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise OnlookerError(
                f"Cannot make the task {self.name!r}: {cause}. "
                "Give a Gymnasium id such as Reacher-v5, or module:EnvId for your own."
            ) from error
        finally:
            mujoco.set_mju_user_warning(handler)

    def open(self, count: int, seed: np.random.SeedSequence, threads: int = 1) -> Envs:
        if self._batched:
            return self._batched(self.make().unwrapped, count, self.time_limit, seed, threads)
        return PlainEnvs(self.name, [self.make() for _ in range(count)], seed)

    def unpaid(self) -> "Task":
        """The same task with a reward of zero, for methods, which must not see the true one."""
        task = copy.copy(self)
        task._own_reward = lambda observations, *_: np.zeros(len(observations))
        return task

    def true_rewards(self, transitions: Transitions, paid: np.ndarray) -> np.ndarray:
        """What the environment `paid`, unless the user has put a reward in its place."""
        if self._own_reward is None:
            return paid
        subject = f"The reward {self.settings.true_reward}"
        try:
            rewards = np.asarray(self._own_reward(*transitions), np.float64)
        except Exception as error:
            raise OnlookerError(f"{subject} raised {error!r}. Mend the function.") from error
        check_column(rewards, len(paid), subject)
        return rewards
