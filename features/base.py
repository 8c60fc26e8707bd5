"""What a feature map sees and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import OnlookerError


class Transitions(NamedTuple):
    """N raw steps. Actions are clipped; `info` has an (N,) array per number that the task gives."""

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    info: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class FeatureMap:
    """A named function from the five fields of `Transitions` to {feature name: (N,) array}."""

    name: str
    function: Callable[..., Mapping[str, np.ndarray]]
    description: str = ""
    needs_info: bool = False
    # For the terms of a task's own reward: the arguments that they depend on, and their defaults.
    assumes: Mapping[str, Any] | None = field(default=None, compare=False)

    def __call__(self, transitions: Transitions) -> tuple[tuple[str, ...], np.ndarray]:
        """The features' names and their values, shape (N, features)."""
        try:
            columns = self.function(*transitions)
        except Exception as error:
            raise OnlookerError(
                f"The features {self.name!r} cannot be computed here ({error!r}). "
                "Choose features that fit the task, or --features generic."
            ) from error
        rows = len(transitions.observations)
        if not isinstance(columns, Mapping) or not columns:
            raise OnlookerError(f"{self.name} must return a dict of feature names to arrays.")
        for name, column in columns.items():
            check_column(column, rows, f"The feature {name!r} of {self.name}")
        return tuple(map(str, columns)), np.stack(list(columns.values()), axis=1, dtype=np.float32)

    def warnings(self, env_kwargs: Mapping[str, Any] | None, true_reward: str | None) -> list[str]:
        """Why a task's own features do not describe its reward under these settings."""
        if self.assumes is None:
            return []
        changed = [
            f"{name}={value!r}"
            for name, value in (env_kwargs or {}).items()
            if value != self.assumes.get(name, value)
        ]
        if true_reward:
            changed.append(f"true_reward={true_reward}")
        if not changed:
            return []
        return [
            f"The features {self.name!r} were made for the task's usual reward, and may miss a "
            f"part of it with {' and '.join(changed)}. Use --features generic, or your own."
        ]


def check_column(values: np.ndarray, rows: int, subject: str) -> None:
    """Refuse anything but one finite number a step."""
    if np.shape(values) != (rows,):
        raise OnlookerError(
            f"{subject} has shape {np.shape(values)}. Return one number a step: ({rows},)."
        )
    if np.asarray(values).dtype.kind not in "biuf":
        raise OnlookerError(f"{subject} holds {np.asarray(values).dtype}. Return real numbers.")
    if not np.isfinite(values).all():
        raise OnlookerError(f"{subject} holds NaN or infinity. Return finite numbers.")


def action_norm(actions: np.ndarray) -> np.ndarray:
    """‖a‖², shape (N,)."""
    actions = as_floats(actions)
    return np.einsum("na,na->n", actions, actions)


def as_floats(values: np.ndarray) -> np.ndarray:
    """In float32 or wider, since the squares of bytes and of float16 overflow."""
    return values.astype(np.result_type(values, np.float32), copy=False)
