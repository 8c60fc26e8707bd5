"""A policy that is a plain function, or any object with Stable-Baselines3's `predict`."""

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.spaces import action_shape, column_order, describe, item_of, unflatten
from ...errors import OnlookerError
from ..settings import qualified_name
from .policy import Policy, cannot_train
from .user_networks import seeded, user_code


class FunctionPolicy(Policy):
    """`function(observation)` gives the action for one observation, as the task shows it.

    An object with `predict` is asked for a whole batch instead, and may keep a state.
    """

    storable = False
    has_likelihood = False

    def __init__(
        self, function: Any, observation_space: spaces.Space, action_space: spaces.Space
    ) -> None:
        if isinstance(function, type) or not (hasattr(function, "predict") or callable(function)):
            raise OnlookerError(
                f"{function!r} is no policy. Give a function from an observation to an action, "
                "or an object with a predict method."
            )
        self._set_spaces(observation_space, action_space)
        self.function, self.name = function, qualified_name(function)
        self._own_space = observation_space

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Seeds, for a model that samples in torch."""
        return rng.integers(2**62, size=(*shape, 1))

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        return self.step(observations, noise, None, None)[0]

    def step(
        self, observations: np.ndarray, noise: np.ndarray | None, state: Any, starts: Any
    ) -> tuple[np.ndarray, Any]:
        space, count = self._own_space, len(observations)
        order = column_order(space, self.observation_space)
        batch = unflatten(space, observations if order is None else observations[:, order])
        if not hasattr(self.function, "predict"):
            with user_code(f"The policy {self.name}"):
                actions = [self.function(item_of(batch, index)) for index in range(count)]
            return self._checked([self._numbers(action, 1) for action in actions]), state
        options = {"state": state, "episode_start": starts, "deterministic": noise is None}
        sampling = noise is not None and "torch" in sys.modules
        with (
            seeded(int(np.ravel(noise)[0])) if sampling else nullcontext(),  # type: ignore[arg-type]
            user_code(f"The policy {self.name}'s predict"),
        ):
            actions, state = self.function.predict(batch, **options)
        return self._checked([self._numbers(actions, count)]), state

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        raise cannot_train()

    def summary(self) -> dict[str, Any]:
        return {
            "distribution": "function",
            "function": self.name,
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
        }

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        raise OnlookerError(
            f"The policy {self.name} is code, which no file holds. Record it with `record "
            "--policy`, and clone that with `recover --method bc`."
        )

    def _copy_model(self, order: np.ndarray | None) -> None:
        """The function is shared, and `step` gives it the keys in the order that it knows."""

    def _numbers(self, actions: Any, count: int) -> np.ndarray:
        """What the function returned for `count` observations, as rows."""
        shape = count, *action_shape(self.action_space)
        try:
            values = actions.tolist() if hasattr(actions, "tolist") else actions  # a tensor too
            return np.array(values, float).reshape(shape)
        except (TypeError, ValueError) as error:
            raise OnlookerError(
                f"The policy {self.name} returned {actions!r:.200}, which has not the shape of "
                f"{describe(self.action_space)}. Return one action for each observation."
            ) from error

    def _checked(self, pieces: list[np.ndarray]) -> np.ndarray:
        actions = np.concatenate(pieces)
        if not np.isfinite(actions).all():
            raise OnlookerError(
                f"The policy {self.name} returned None, NaN or infinity. Return an action of "
                f"{describe(self.action_space)}."
            )
        if not self.choices:
            return actions.astype(np.float32)
        if (outside := self.choices.outside(actions)).any():
            raise OnlookerError(
                f"The policy {self.name} returned {actions[outside][0]}, which is no action of "
                f"{self.action_space}. Return one that is."
            )
        return actions.astype(np.int64)
