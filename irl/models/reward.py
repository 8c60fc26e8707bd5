"""The Reward type, and the rewards that need no features."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.notebook import data_frame, fields_html, table_html
from ...demos.origin import Origin
from ...demos.spaces import (
    Choices,
    action_shape,
    clip_actions,
    column_order,
    describe,
    flatten,
    space_from_json,
    space_to_json,
)
from ...demos.states import check_unread, with_any_actions
from ...errors import OnlookerError
from ...features import FEATURE_MAPS, FeatureMap, Transitions
from .endings import Endings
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

    model: ClassVar[str] = "custom"  # its name in a file
    origin = Origin()
    shift = 0.0  # added to every step, by the kinds of reward that are known only up to a constant
    endings: Endings | None = None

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

    def __repr__(self) -> str:
        both = map(describe, (self.observation_space, self.action_space))
        return f"{type(self).__name__}({', '.join(both)})"

    def _repr_html_(self) -> str:
        rows = [list(row.values()) for row in self._rows()]
        return fields_html(self.summary()) + table_html(["term", "weight"], rows) * bool(rows)

    def to_dataframe(self) -> Any:
        """A formula's terms and weights for pandas. For a network, use `explain`."""
        return data_frame(self._rows() or [self.summary()])

    def _rows(self) -> list[dict[str, Any]]:
        return []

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
        obs = flatten(self.observation_space, observations)
        next_obs = flatten(self.observation_space, next_observations)
        count, sampled = len(obs), np.asarray(actions)
        ended = np.asarray(terminated, bool).ravel()
        shape = (count, *action_shape(self.action_space))
        if sampled.size != np.prod(shape) or len(next_obs) != count or len(ended) != count:
            raise OnlookerError(
                f"{count} observations need actions of shape {shape}, and {count} next "
                f"observations and flags, not {sampled.shape}, {len(next_obs)} and {len(ended)}."
            )
        sampled = sampled.reshape(shape)
        clipped = clip_actions(self.action_space, sampled)
        return Transitions(obs, clipped, next_obs, ended, {}), sampled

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

    def set_endings(self, endings: Endings, shift: float = 0.0) -> None:
        """From now on a terminating step earns what another would, and its ending's value too."""
        self.endings = endings
        self.shift += shift

    def with_endings(self, values: np.ndarray, steps: Transitions) -> np.ndarray:
        return values if self.endings is None else values + self.endings(steps)

    def ending_arrays(self) -> dict[str, np.ndarray]:
        return {} if self.endings is None else self.endings.arrays()

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> "Reward":
        """The same reward for rows of these spaces, whose Dict keys are matched by name."""
        order = column_order(self.observation_space, observation_space)
        return self if order is None else ReorderedReward(self, observation_space, order)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "model": self.model,
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
        }
        if self.endings is not None:
            summary["ending_values"] = sorted({*self.endings.values.tolist(), self.endings.other})
        return summary

    def contents(self) -> Contents:
        """Arrays and a JSON header from which `from_contents` makes the same reward."""
        raise NotImplementedError

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        raise NotImplementedError


class ReorderedReward(Reward):
    """Another reward, for observations whose Dict keys come in another order."""

    def __init__(self, reward: Reward, observation_space: spaces.Space, order: np.ndarray) -> None:
        super().__init__(observation_space, *reward.inputs[1:])
        self.reward, self.order = reward, order
        self.feature_map, self.origin = reward.feature_map, reward.origin

    def features_of(self, steps: Transitions) -> np.ndarray | None:
        self.reward.feature_map = self.feature_map
        return self.reward.features_of(self._reordered(steps))

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        return self.reward.values(self._reordered(steps), sampled_actions, features)

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> Reward:
        return self.reward.for_spaces(observation_space, action_space)

    def summary(self) -> dict[str, Any]:
        return self.reward.summary()

    def contents(self) -> Contents:
        return self.reward.contents()

    def _reordered(self, steps: Transitions) -> Transitions:
        return steps._replace(
            observations=steps.observations[:, self.order],
            next_observations=steps.next_observations[:, self.order],
        )


class LogProbabilityReward(Reward):
    """ln π(a|s) + shift of the sampled action. Without `endings`, a terminating step earns zero."""

    model = "log-probability"

    def __init__(self, policy: Policy, shift: float) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self.policy = policy
        self.shift = shift

    @classmethod
    def shifted(cls, policy: Policy, observations: np.ndarray, actions: np.ndarray) -> Self:
        """Positive on 99% of these steps: a mostly negative reward favours falling."""
        return cls(policy, -float(np.percentile(policy.log_probability(observations, actions), 1)))

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        shifted = self.policy.log_probability(steps.observations, sampled_actions) + self.shift
        if self.endings is None:
            return np.where(steps.terminated, 0, shifted)
        return self.with_endings(shifted, steps)

    def contents(self) -> Contents:
        arrays, header = self.policy.contents()
        return arrays | self.ending_arrays(), {"policy": header, "shift": self.shift}

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        return cls(policy_from_contents(arrays, header["policy"]), header["shift"])


def logged_values(reward: Reward, steps: Demos) -> np.ndarray:
    """What `reward` gives these steps, which hold the features that it reads."""

    def values(known: Demos) -> np.ndarray:
        return reward.values(known.transitions(), known.actions, known.features)

    check_unread(values, steps, "This reward")
    return values(with_any_actions(steps))


def action_rows(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """Flat actions as a network reads them: choices are one-hot, and buttons are 0 or 1."""
    choices = Choices.of_observations(space)
    return choices.one_hot(actions) if choices else actions.astype(np.float32, copy=False)
