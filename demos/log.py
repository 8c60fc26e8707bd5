"""Someone else's recording, as loose arrays: what every reader returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError

# An array with one row a step, or a dict or tuple of such.
Nested = Any

PER_STEP = ("rewards", "terminated", "truncated", "done", "episode", "stage", "has_next")


@dataclass(kw_only=True)
class Log:
    """N steps. Whatever is None is inferred by `assemble`, which says so in the notes."""

    observations: Nested  # N rows, or one more for each episode
    actions: np.ndarray
    next_observations: Nested | None = None
    has_next: np.ndarray | None = None
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None  # an end that does not say which of the two it is
    episode: np.ndarray | None = None
    stage: np.ndarray | None = None
    features: dict[str, np.ndarray] = field(default_factory=dict)
    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    time_limit: int | None = None
    task: str | None = None
    learner: str | None = None
    feature_map: str | None = None
    clipped: bool | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_episodes(cls, episodes: Mapping[str, Mapping[str, Nested]], **known: Any) -> "Log":
        """Join {name for messages: its arrays}. Each holds T or T + 1 observations."""
        parts: list[dict[str, Nested]] = []
        for name, arrays in episodes.items():
            given = {key: value for key, value in arrays.items() if value is not None}
            steps, seen = length(given["actions"]), length(given["observations"])
            for key, value in given.items():
                if length(value) != steps and (key, seen) != ("observations", steps + 1):
                    raise OnlookerError(
                        f"{name} has {steps} actions but {length(value)} rows of {key}. "
                        "Give one a step; only observations may have one more."
                    )
            if not steps:
                continue
            given.setdefault("has_next", np.ones(steps, bool))
            if "next_observations" not in given:
                following = np.minimum(np.arange(steps) + 1, seen - 1)
                given["next_observations"] = take(given["observations"], following)
                given["has_next"][-1] &= seen > steps
            given["observations"] = take(given["observations"], slice(steps))
            given["episode"] = np.full(steps, len(parts))
            if parts:
                _check_alike(name, given, parts[0])
            parts.append(given)
        if not parts:
            raise OnlookerError("The demos hold no steps. Record at least one.")
        joined = each(lambda *columns: np.concatenate(columns), *parts)
        return cls(**joined, **known)


def each(function: Callable[..., Any], first: Nested, *others: Nested) -> Nested:
    """`function` of the matching arrays in equally nested values."""
    if isinstance(first, Mapping):
        return {key: each(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(each(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def take(values: Nested, rows: slice | np.ndarray) -> Nested:
    return each(lambda array: array[rows], values)


def length(values: Nested) -> int:
    lengths: set[int] = set()
    each(lambda array: lengths.add(len(array) if np.ndim(array) else 0), values)
    if len(lengths) > 1:
        raise OnlookerError(
            f"The parts of one array have unequal lengths {sorted(lengths)}. Give one row a step."
        )
    return lengths.pop() if lengths else 0


def space_of(observations: Nested) -> spaces.Space:
    if isinstance(observations, Mapping):
        return spaces.Dict({key: space_of(part) for key, part in observations.items()})
    if isinstance(observations, tuple):
        return spaces.Tuple(map(space_of, observations))
    return spaces.Box(-np.inf, np.inf, observations.shape[1:] or (1,))


def as_arrays(name: str, values: Any) -> Nested:
    """A user's arrays, or lists with one entry a step, as arrays with one row a step."""
    if isinstance(values, Mapping):
        return {key: as_arrays(f"{name}[{key!r}]", part) for key, part in values.items()}
    if isinstance(values, Sequence) and len(values) and isinstance(values[0], Mapping):
        for row, entry in enumerate(values):
            if not isinstance(entry, Mapping) or entry.keys() != values[0].keys():
                raise OnlookerError(
                    f"Row {row} of {name} lacks the keys {list(values[0])} of row 0, or has "
                    "others. Give every step the same keys."
                )
        return as_arrays(name, {key: [entry[key] for entry in values] for key in values[0]})
    try:
        return np.asarray(values)
    except ValueError:
        sizes = [len(entry) if hasattr(entry, "__len__") else 1 for entry in values]
        row = next((i for i, size in enumerate(sizes) if size != sizes[0]), 0)
        raise OnlookerError(
            f"The rows of {name} are ragged: row {row} has {sizes[row]} entries and row 0 has "
            f"{sizes[0]}. Give every step the same shape."
        ) from None


def _check_alike(name: str, arrays: dict[str, Nested], first: dict[str, Nested]) -> None:
    for key in sorted(arrays.keys() | first.keys()):
        own, usual = (
            each(lambda array: array.shape[1:], part[key]) if key in part else "none"
            for part in (arrays, first)
        )
        if own != usual:
            raise OnlookerError(
                f"The rows of {key} have shape {own} in {name}, but {usual} in the first episode. "
                "Mend or remove that episode."
            )
