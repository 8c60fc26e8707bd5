"""What a terminating step earns beyond an ordinary one, as a function of the state it reaches."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from ...features import Transitions


@dataclass(frozen=True, eq=False)
class Endings:
    """Boxes of terminal states, each with a value. The first that holds a state gives its value."""

    columns: np.ndarray  # (m,) of the flat observation
    low: np.ndarray  # (boxes, m)
    high: np.ndarray
    values: np.ndarray  # (boxes,)
    other: float = 0.0  # of a terminal state in no box

    @classmethod
    def everywhere(cls, value: float) -> "Endings":
        no_boxes = np.zeros((0, 0), np.float32)
        return cls(np.zeros(0, np.int64), no_boxes, no_boxes, np.zeros(0), value)

    @classmethod
    def of_states(cls, states: np.ndarray, values: np.ndarray) -> "Endings":
        """A value for each of some states of a Discrete space, counted from 0."""
        one_hot = np.eye(len(states), dtype=np.float32)
        return cls(states.astype(np.int64), one_hot, one_hot, values)

    def __call__(self, steps: Transitions) -> np.ndarray:
        """Shape (N,), and zero where the episode goes on."""
        earned = np.zeros(len(steps.terminated))
        if steps.terminated.any():
            earned[steps.terminated] = self.at(steps.next_observations[steps.terminated])
        return earned

    def at(self, states: np.ndarray) -> np.ndarray:
        rows, earned = states[:, self.columns].astype(np.float32), np.full(len(states), self.other)
        for low, high, value in zip(
            self.low[::-1], self.high[::-1], self.values[::-1], strict=True
        ):
            earned[((low <= rows) & (rows <= high)).all(axis=1)] = value
        return earned

    def scaled(self, factor: float, offset: float) -> "Endings":
        values, other = factor * self.values + offset, float(factor * self.other + offset)
        return replace(self, values=values, other=other)

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"endings.{name}": np.atleast_1d(array) for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Endings | None":
        if "endings.other" not in arrays:
            return None
        columns, low, high, values, other = (arrays[f"endings.{f.name}"] for f in fields(cls))
        return cls(columns, low, high, values, float(other.item()))
