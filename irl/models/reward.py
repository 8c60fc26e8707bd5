"""The Reward type, and the rewards that need no features."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.origin import Origin
from ...demos.spaces import (
    action_shape,
    clip_actions,
    describe,
    flatten,
    space_from_json,
    space_to_json,
)
from ...errors import OnlookerError
from ...features import FEATURE_MAPS, FeatureMap, Transitions
from .policy import Policy
from .policy_files import policy_from_contents

Contents = tuple[dict[str, np.ndarray], dict[str, Any]]


class RewardInputs(NamedTuple):
    """What a reward looks at."""

    observation_space: spaces.Space
    action_space: spaces.Space
    feature_names: tuple[str, ...] = ()  # of the features that it needs beside the transition
    feature_source: str | None = None  # the name of the map that computes them

    @classmethod
    def of(cls, demos: Demos) -> "RewardInputs":
        return cls(
            demos.observation_space, demos.action_space, demos.feature_names, demos.feature_map
        )

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            name: space_to_json(getattr(self, name)) for name in self._fields[:2]
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "RewardInputs":
        if not all(isinstance(name, str) for name in stored["feature_names"]):
            raise TypeError("a feature's name is not text")
        return cls(
            space_from_json(stored["observation_space"]),
            space_from_json(stored["action_space"]),
            tuple(stored["feature_names"]),
            stored["feature_source"],
        )


class Reward:
    """A batched function of raw transitions. A subclass supplies `values`."""

    model: ClassVar[str]  # its name in a file
    origin = Origin()

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        feature_names: tuple[str, ...] = (),
        feature_source: str | None = None,
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.feature_names = feature_names
        self.feature_source = feature_source
        # Only built-in maps are taken on a file's word. The user names any other again.
        self.feature_map: FeatureMap | None = FEATURE_MAPS.get(feature_source or "")

    @property
    def inputs(self) -> RewardInputs:
        return RewardInputs(
            self.observation_space, self.action_space, self.feature_names, self.feature_source
        )

    def __call__(
        self,
        observations: Any,
        actions: np.ndarray,
        next_observations: Any,
        terminated: np.ndarray,
        features: np.ndarray | None = None,
    ) -> np.ndarray:
        """The reward of N steps, shape (N,). Actions may be as sampled or clipped.

        `features`, shape (N, len(feature_names)), is needed only where observations do not
        determine them.
        """
        steps, sampled = self.transitions(observations, actions, next_observations, terminated)
        if features is None:
            if self.feature_map and self.feature_map.needs_info:
                raise OnlookerError(
                    f"This reward needs features that observations do not determine: pass "
                    f"features= with the columns {', '.join(self.feature_names)}."
                )
            return self.on_steps(steps, sampled)
        expected = (len(sampled), len(self.feature_names))
        if self.feature_names and np.shape(features) != expected:
            raise OnlookerError(
                f"features has shape {np.shape(features)}, but this reward needs {expected}: "
                f"{', '.join(self.feature_names)}."
            )
        return self.values(steps, sampled, np.asarray(features))

    def transitions(
        self, observations: Any, actions: Any, next_observations: Any, terminated: Any
    ) -> tuple[Transitions, np.ndarray]:
        """The arguments as flat rows with clipped actions, and the actions as they were given."""
        seen = flatten(self.observation_space, observations)
        reached = flatten(self.observation_space, next_observations)
        count, sampled = len(seen), np.asarray(actions)
        ended = np.asarray(terminated, bool).ravel()
        shape = (count, *action_shape(self.action_space))
        if sampled.size != np.prod(shape) or len(reached) != count or len(ended) != count:
            raise OnlookerError(
                f"{count} observations need actions of shape {shape}, and {count} next "
                f"observations and flags, not {sampled.shape}, {len(reached)} and {len(ended)}."
            )
        sampled = sampled.reshape(shape)
        clipped = clip_actions(self.action_space, sampled)
        return Transitions(seen, clipped, reached, ended, {}), sampled

    def on_steps(self, steps: Transitions, sampled_actions: np.ndarray) -> np.ndarray:
        """The reward of steps that carry the task's info, from which the features are computed."""
        return self.values(steps, sampled_actions, self.features_of(steps))

    def features_of(self, steps: Transitions) -> np.ndarray | None:
        if not self.feature_names:
            return None
        if self.feature_map is None:
            origin = self.feature_source or "columns of its demos"
            raise OnlookerError(
                f"This reward's features ({', '.join(self.feature_names)}) came from {origin}. "
                "Name the function that computes them, with --features module:function."
            )
        names, columns = self.feature_map(steps)
        if missing := [name for name in self.feature_names if name not in names]:
            raise OnlookerError(
                f"The features {self.feature_map.name!r} lack {', '.join(missing)}, which this "
                "reward needs. Use the features that it was recovered with."
            )
        return columns[:, [names.index(name) for name in self.feature_names]]

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
        }

    def contents(self) -> Contents:
        """Arrays and a JSON header from which `from_contents` makes the same reward."""
        raise NotImplementedError

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        raise NotImplementedError


class LogProbabilityReward(Reward):
    """ln π(a|s) + shift of the sampled action, and zero on a terminating step."""

    model = "log-probability"

    def __init__(self, policy: Policy, shift: float) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self.policy = policy
        self.shift = shift

    @classmethod
    def shifted(cls, policy: Policy, observations: np.ndarray, actions: np.ndarray) -> Self:
        """Positive on 99% of these steps: a mostly negative reward pays the agent to fall."""
        return cls(policy, -float(np.percentile(policy.log_probability(observations, actions), 1)))

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        shifted = self.policy.log_probability(steps.observations, sampled_actions) + self.shift
        return np.where(steps.terminated, 0, shifted)

    def contents(self) -> Contents:
        arrays, header = self.policy.contents()
        return arrays, {"policy": header, "shift": self.shift}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        return cls(policy_from_contents(arrays, header["policy"]), header["shift"])
