"""The terms that a linear reward is built from: given features, or generic ones for any task.

Generic terms are either linear or a cost: a convex function whose weight cannot be positive. So
no state earns more by being stranger than anything in the log, except along a linear term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .base import Transitions, action_norm

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_WITH_KNOTS = 40
_NAMES = {
    "alive": "alive",
    "linear": "obs[{i}]",
    "distance": "|obs[{i}]{offset}|",
    "square": "obs[{i}]²",
    "norm": "‖obs[{i}], obs[{next}]‖",
    "action_norm": "action_norm",
    "action_square": "action[{i}]²",
    "action": "action is {i}",
    "choice": "action[{i}] is {knot:g}",
}


class Term(NamedTuple):
    """`obs` is the observation after the step."""

    kind: str  # "feature", or a key of _NAMES
    at: int = 0  # which feature, observation or action
    knot: float = 0.0

    @property
    def is_cost(self) -> bool:
        return self.kind in ("distance", "square", "norm", "action_norm", "action_square")

    def name(self, feature_names: Sequence[str]) -> str:
        if self.kind == "feature":
            return feature_names[self.at]
        offset = f" {'-' if self.knot > 0 else '+'} {abs(self.knot):.3g}" if self.knot else ""
        return _NAMES[self.kind].format(i=self.at, next=self.at + 1, offset=offset, knot=self.knot)

    def values(self, steps: Transitions, features: np.ndarray | None) -> np.ndarray:
        reached, at = steps.next_observations, self.at
        match self.kind:
            case "feature" if features is not None:
                return features[:, at]
            case "alive":
                return ~steps.terminated
            case "linear":
                return reached[:, at]
            case "distance":
                return np.abs(reached[:, at] - self.knot)
            case "square":
                return np.square(reached[:, at])
            case "norm":
                return np.sqrt(np.square(reached[:, at]) + np.square(reached[:, at + 1]))
            case "action_norm":
                return action_norm(steps.actions)
            case "action_square":
                return np.square(steps.actions[:, at])
            case "action":
                return steps.actions == at
            case "choice":
                return steps.actions[:, at] == self.knot
        raise ValueError(f"cannot compute a term of kind {self.kind!r}")


def term_values(
    terms: Sequence[Term], steps: Transitions, features: np.ndarray | None
) -> np.ndarray:
    """Shape (N, terms)."""
    floats = np.result_type(steps.next_observations, np.float32)  # squares of bytes overflow
    by_column = steps._replace(next_observations=np.asfortranarray(steps.next_observations, floats))
    columns = np.empty((len(terms), len(steps.terminated)), np.float32)
    for row, term in zip(columns, terms, strict=True):
        row[:] = term.values(by_column, features)
    return np.ascontiguousarray(columns.T)


def generic_terms(steps: Transitions) -> list[Term]:
    """The candidates for a sample of a log, whose quantiles place the knots."""
    reached = steps.next_observations
    moving = np.flatnonzero(np.ptp(reached, axis=0) > 0).tolist()
    terms = [Term("linear", i) for i in moving]
    for i in moving:
        column = reached[:, i]
        if len(np.unique(column[:1000])) <= 2:
            continue  # any function of two values is linear
        knots = np.quantile(column, _QUANTILES).tolist() if len(moving) <= _MOST_WITH_KNOTS else []
        inside = {knot for knot in (0.0, *knots) if column.min() < knot < column.max()}
        terms += [Term("distance", i, knot) for knot in sorted(inside)]
        terms.append(Term("square", i))
        # A vector's coordinates usually stand side by side.
        if i + 1 in moving:
            terms.append(Term("norm", i))
    if steps.actions.ndim == 1:
        return terms + [Term("action", int(action)) for action in np.unique(steps.actions)]
    width = steps.actions.shape[1]
    if steps.actions.dtype.kind == "i":
        taken = [
            (i, float(value)) for i in range(width) for value in np.unique(steps.actions[:, i])
        ]
        return terms + [Term("choice", *pair) for pair in taken]
    return [
        *terms,
        Term("action_norm"),
        *(Term("action_square", i) for i in range(width) if width > 1),
    ]
