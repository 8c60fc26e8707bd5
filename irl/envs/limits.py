"""A task's time limit: where it is declared, and how a setting takes its place."""

import logging
import sys
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from .layers import layers
from .pool import is_pool

FALLBACK_TIME_LIMIT = 1000
NO_LIMIT = sys.maxsize

log = logging.getLogger(__name__)


@dataclass
class Limit:
    """One object for all of a task's environments, so that each warning comes once."""

    task: str
    declared: int | None  # by the task itself
    setting: int | None
    _said: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.steps = int(self.setting or self.declared or FALLBACK_TIME_LIMIT)
        if not (self.setting or self.declared):
            self._warn(
                "%s has no time limit in a spec or a TimeLimit wrapper, so episodes are cut after "
                "%d steps, even if it would truncate them later by itself. "
                "Change that with --set max_episode_steps=N."
            )

    @property
    def is_ours(self) -> bool:
        """Whether we have to truncate, because the task would not do so at this step."""
        return self.steps != self.declared

    def apply(self, env: gym.Env) -> gym.Env:
        found = [each for each in layers(env) if isinstance(each, TimeLimit)]
        if found and (not self.is_ours or declared_limit(env) == self.steps):
            return env
        # An inner limit may count other steps, as below a frame skip, so it is lifted and not set.
        for wrapper in found:
            wrapper._max_episode_steps = NO_LIMIT
        return TimeLimit(env, self.steps)

    def warn_of_earlier_truncation(self) -> None:
        self._warn(
            "%s truncates episodes by itself, before max_episode_steps=%d. "
            "For longer ones, change the task's own limit."
        )

    def warn_of_cutting_all(self) -> None:
        self._warn(
            "An episode of %s reached %d steps and cannot be reset alone, so the others were cut "
            "too. Set max_episode_steps, or let the task truncate its episodes."
        )

    def _warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message, self.task, self.steps)


def declared_limit(env: gym.Env) -> int | None:
    """The shortest TimeLimit in the stack, or else the limit in the spec."""
    limits = [each._max_episode_steps for each in layers(env) if isinstance(each, TimeLimit)]
    return min(limits) if limits else getattr(env.spec, "max_episode_steps", None)


def vector_limit(base: Any, inner: list[gym.Env]) -> int | None:
    """Of an unwrapped vector environment, which may run the single ones in `inner`."""
    if inner:
        limits = [declared_limit(env) or 0 for env in inner]
        return max(limits) if all(limits) else None
    if is_pool(base):
        limit = base.config["max_episode_steps"]
        return limit if limit < 2**31 - 1 else None
    return getattr(base, "max_episode_steps", None) or getattr(base.spec, "max_episode_steps", None)
