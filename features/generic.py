"""The terms that a linear reward is built from: given features, or generic ones for any task.

The basic generic terms are either linear or a cost: a convex function whose weight cannot be
positive. So no state earns more by being stranger than anything in the log, except along a linear
term. `wide.py` proposes the other kinds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .base import Transitions, action_norm, as_floats
from .names import length_in_words, named, vector_name

KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
MAX_KNOT_COLUMNS = 40
MAX_UNIT_RATIO = 300.0
_NAMES = {
    "alive": "alive",
    "linear": "obs[{i}]",
    "distance": "|obs[{i}]{offset}|",
    "square": "obs[{i}]²",
    "norm": "‖obs[{i}], {factor}obs[{next}]‖",
    "action_norm": "action_norm",
    "action_square": "action[{i}]²",
    "action": "action is {i}",
    "choice": "action[{i}] is {knot:g}",
    "length": "‖obs[{block}]‖",
    "gap": "‖obs[{block}] - obs[{other_block}]‖",
    "excess": "max(0, obs[{i}] - obs[{other}])",
    "above": "max(0, obs[{i}]{offset})",
    "below": "max(0, {knot:.3g} - obs[{i}])",
    "step": "obs[{i}] > {knot:.3g}",
    "product": "obs[{i}] × obs[{other}]",
    "action_product": "action[{other}] × previous obs[{i}]",
    "change_product": "previous obs[{i}] × obs[{other}]",
    "ending": "a termination of kind {i} or later",
}
_SHAPES = {
    "": "{}",
    "near": "exp(-({} / {:.3g})²)",
    "within": "{} < {:.3g}",
    "final": "{} at a termination",
}
_DISTANCES = ("distance", "norm", "length", "gap")
_COSTS = (*_DISTANCES, "square", "action_norm", "action_square", "excess", "above", "below")
# The evidence that a term needs, where a plain cost needs 1: more if its kind has many members, or
# if an agent can chase it without bound.
_COMPLEXITIES = {
    **dict.fromkeys(("linear", "excess", "above", "below", "final"), 1.5),
    **dict.fromkeys(("step", "near", "within"), 2.0),
    **dict.fromkeys(("product", "change_product", "action_product"), 3.0),
    "ending": 0.5,
}


class Term(NamedTuple):
    """`obs` is the observation after the step."""

    kind: str  # "feature", or a key of _NAMES
    at: int = 0  # which feature, observation or action
    knot: float = 0.0  # or a choice's value, or a norm's factor for its second column if not 0
    other: int = 0  # the second observation or action of a term that has two
    size: int = 1  # observations in a block, which starts at `at` or `other`
    shape: str = ""  # a key of _SHAPES. "near" and "within" make a bonus of a distance
    radius: float = 0.0

    @property
    def is_cost(self) -> bool:
        return self.kind in _COSTS and not self.radius

    @property
    def is_distance(self) -> bool:
        return self.kind in _DISTANCES and not self.shape

    @property
    def is_action_cost(self) -> bool:
        return self.kind in ("action_norm", "action_square")

    @property
    def values_ending(self) -> bool:
        return self.kind in ("alive", "ending") or self.shape == "final"

    @property
    def complexity(self) -> float:
        return _COMPLEXITIES.get(self.shape or self.kind, 1.3 if self.has_knot else 1.0)

    @property
    def sign(self) -> int:
        """The sign that its weight must have, or 0 if it may have either."""
        return 1 if self.radius or self.kind == "ending" else -int(self.is_cost)

    @property
    def has_knot(self) -> bool:
        return self.kind in ("distance", "above", "below") and self.knot != 0 and not self.shape

    def name(self, feature_names: Sequence[str]) -> str:
        if self.kind == "feature":
            return feature_names[self.at]

        def block(start: int) -> str:
            return f"{start}:{start + self.size}" if self.size > 1 else str(start)

        plain = _NAMES[self.kind].format(
            i=self.at,
            other=self.other,
            block=block(self.at),
            other_block=block(self.other),
            next=self.at + 1,
            knot=self.knot,
            offset=f" {'-' if self.knot > 0 else '+'} {abs(self.knot):.3g}" if self.knot else "",
            factor=f"{self.knot:.3g} " if self.knot else "",
        )
        return _SHAPES[self.shape].format(plain, self.radius)

    def label(self, feature_names: Sequence[str], names: Sequence[str]) -> str:
        """Its `name`, with the `names` of the observation's columns in place of their numbers."""
        if self.kind == "feature" or not names:
            return self.name(feature_names)
        size = 2 if self.kind == "norm" else self.size
        first, second = (vector_name(names, start, size) for start in (self.at, self.other))
        listed = [", ".join(names[start : start + size]) for start in (self.at, self.other)]
        if self.kind == "gap":
            ends = (f"({each})" if size > 1 else each for each in listed)
            plain = "the distance from {} to {}".format(
                *(first, second) if first and second else ends
            )
        elif first and self.kind in ("norm", "length") and not self.knot:
            plain = length_in_words(first)
        elif self.kind == "length":
            plain = f"‖{listed[0]}‖"
        else:
            plain = named(self._replace(shape="").name(feature_names), names)
        return _SHAPES[self.shape].format(plain, self.radius)

    def values(self, steps: Transitions, features: np.ndarray | None) -> np.ndarray:
        plain = self._plain_values(steps, features)
        if self.shape == "near":
            return np.exp(-np.square(np.minimum(plain / self.radius, 6)))
        if self.shape == "within":
            return plain < self.radius
        return plain * steps.terminated if self.shape == "final" else plain

    def _plain_values(self, steps: Transitions, features: np.ndarray | None) -> np.ndarray:
        at, other, block = self.at, self.other, range(self.size)

        def obs(column: int) -> np.ndarray:
            return as_floats(steps.next_observations[:, column])

        match self.kind:
            case "feature" if features is not None:
                return features[:, at]
            case "alive":
                return ~steps.terminated
            case "linear":
                return obs(at)
            case "distance":
                return np.abs(obs(at) - self.knot)
            case "square":
                return np.square(obs(at))
            case "norm":
                return np.sqrt(np.square(obs(at)) + np.square(obs(at + 1) * (self.knot or 1)))
            case "action_norm":
                return action_norm(steps.actions)
            case "action_square":
                return np.square(as_floats(steps.actions[:, at]))
            case "action":
                return steps.actions == at
            case "choice":
                return steps.actions[:, at] == self.knot
            case "length":
                return np.sqrt(sum(np.square(obs(at + i)) for i in block))
            case "gap":
                return np.sqrt(sum(np.square(obs(at + i) - obs(other + i)) for i in block))
            case "excess":
                return np.maximum(obs(at) - obs(other), 0)
            case "above":
                return np.maximum(obs(at) - self.knot, 0)
            case "below":
                return np.maximum(self.knot - obs(at), 0)
            case "step":
                return obs(at) > self.knot
            case "product":
                return obs(at) * obs(other)
            case "change_product":
                return as_floats(steps.observations[:, at]) * obs(other)
            case "action_product":
                return as_floats(steps.observations[:, at]) * steps.actions[:, other]
        raise ValueError(f"cannot compute a term of kind {self.kind!r}")


def term_values(
    terms: Sequence[Term],
    steps: Transitions,
    features: np.ndarray | None,
    ending_kinds: np.ndarray | None = None,
) -> np.ndarray:
    """Shape (N, terms). `ending_kinds` numbers each step's kind of termination, or is 0 there."""
    by_column = steps._replace(next_observations=np.asfortranarray(steps.next_observations))
    # Rows a power of two apart would share cache lines, and transpose several times slower.
    columns = np.empty((len(terms), len(steps.terminated) + 16), np.float32)[:, :-16]
    for row, term in zip(columns, terms, strict=True):
        if term.kind == "ending" and ending_kinds is not None:
            row[:] = ending_kinds >= term.at
        else:
            row[:] = term.values(by_column, features)
    return np.ascontiguousarray(columns.T)


def term_scales(
    terms: Sequence[Term], steps: Transitions, features: np.ndarray | None
) -> np.ndarray:
    """A power of two near each term's largest value on these steps, shape (terms,).

    Dividing by it is exact, and leaves values whose squares float32 can hold in any units.
    """

    def extremes(rows: np.ndarray) -> np.ndarray:
        return np.stack([rows.min(axis=0), rows.max(axis=0)])

    next_obs = extremes(steps.next_observations)
    corners = Transitions(next_obs, extremes(steps.actions), next_obs, np.zeros(2, bool), {})
    values = term_values(terms, corners, None if features is None else extremes(features))
    largest = np.abs(values).max(axis=0)
    return np.exp2(np.log2(np.where(largest > 0, largest, 1)).round())


def generic_terms(
    steps: Transitions,
    knot_quantiles: Sequence[float] = KNOT_QUANTILES,
    max_knot_columns: int = MAX_KNOT_COLUMNS,
    max_unit_ratio: float = MAX_UNIT_RATIO,
    columns: Sequence[int] | None = None,
) -> list[Term]:
    """The candidates for a sample of a log: of all its observations, or of these `columns`."""
    next_obs = steps.next_observations
    varies = next_obs.max(axis=0) > next_obs.min(axis=0)
    moving = [i for i in (range(len(varies)) if columns is None else columns) if varies[i]]
    terms = [Term("linear", i) for i in moving]
    for i in moving:
        column = as_floats(next_obs[:, i])
        if len(np.unique(column[:1000])) <= 2:
            continue  # any function of two values is linear
        knots = np.quantile(column, knot_quantiles) if len(moving) <= max_knot_columns else ()
        inside = {float(knot) for knot in (0, *knots) if column.min() < knot < column.max()}
        terms += [Term("distance", i, knot) for knot in sorted(inside)]
        terms.append(Term("square", i))
        # A vector's coordinates usually stand side by side.
        if i + 1 in moving:
            terms.append(Term("norm", i, _conversion(next_obs[:, i : i + 2], max_unit_ratio)))
    return terms + _action_terms(steps.actions, max_unit_ratio)


def _action_terms(actions: np.ndarray, max_unit_ratio: float) -> list[Term]:
    if not actions.size:
        return []
    if actions.ndim == 1:
        return [Term("action", int(action)) for action in np.unique(actions)]
    if actions.dtype.kind != "f":
        return [
            Term("choice", i, float(value))
            for i, column in enumerate(actions.T)
            for value in np.unique(column)
        ]
    squares = [Term("action_square", i) for i in range(actions.shape[1])]
    if not _share_units(actions, max_unit_ratio):
        return squares  # their sum would only repeat the largest
    return [Term("action_norm"), *(squares if len(squares) > 1 else ())]


def _share_units(columns: np.ndarray, max_unit_ratio: float) -> bool:
    sizes = np.abs(as_floats(columns)).max(axis=0)
    return bool((sizes[sizes > 0] * max_unit_ratio >= sizes.max()).all())


def _conversion(pair: np.ndarray, max_unit_ratio: float) -> float:
    """The factor that gives the second column the size of the first, or 0 if it needs none."""
    if _share_units(pair, max_unit_ratio):
        return 0.0
    first, second = np.linalg.norm(pair.astype(float), axis=0)
    return float(first / second)
