"""Someone else's recording, as loose arrays: what every reader returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .layout import is_image_shape

# An array with one row a step, or a dict or tuple of such.
Nested = Any

OBSERVED = ("observations", "next_observations")
FLAGS = ("terminated", "truncated", "done")
LABELS = ("episode", "stage", "stream")
MARKS = ("starts", "step", "valid", "mask")
PER_STEP = ("rewards", *FLAGS, *LABELS, *MARKS, "breaks", "has_next", "borrowed", "line")
ROWS = ("observations", "actions", "next_observations", "features", *PER_STEP)
_ABSENT = np.empty(0)


@dataclass(kw_only=True)
class Log:
    """N rows. Whatever is None is inferred by `assemble`, which says so in the notes.

    A reader may leave its arrays with two leading axes, for episodes or environments.
    """

    observations: Nested  # N rows, or one more for each episode
    actions: np.ndarray = field(default_factory=lambda: _ABSENT)
    has_actions: bool = True  # if not, `actions` holds zeros that only count the steps
    next_observations: Nested | None = None
    has_next: np.ndarray | None = None
    borrowed: np.ndarray | None = None  # the next observation is only a copy of the following row
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None  # an end that does not say which of the two it is
    breaks: np.ndarray | None = None  # an episode stops here, and may not have ended
    episode: np.ndarray | None = None
    stage: np.ndarray | None = None
    stream: np.ndarray | None = None  # the environment or file, whose rows follow each other
    features: dict[str, np.ndarray] = field(default_factory=dict)
    line: np.ndarray | None = None  # of a text file, for messages

    # Other ways to mark episodes, which `as_steps` turns into the above.
    starts: np.ndarray | None = None
    step: np.ndarray | None = None
    valid: np.ndarray | None = None
    mask: np.ndarray | None = None  # which marks either padding or terminations
    lengths: np.ndarray | None = None  # one an episode

    per_episode: frozenset[str] = frozenset()  # flags given once, and repeated on every row
    stream_names: tuple[str, ...] = ()
    is_flat: bool = False  # the arrays are known to have one leading axis
    whole: bool = False  # each stream is one episode, unless it shows otherwise
    wrapped: bool = False  # a ring, whose oldest episodes have lost their beginnings
    marks_resets: bool = False  # the names are those of tools that log the reset as a row
    only_steps: bool = False  # the format has no padding, reset rows or dummy actions
    exact: bool = False  # written by us, so there is nothing to infer

    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    observation_names: tuple[str, ...] = ()
    task: str | None = None
    env_kwargs: dict[str, Any] | None = None
    time_limit: int | None = None
    true_reward: str | None = None
    learner: str | None = None
    feature_map: str | None = None
    clipped: bool | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.actions is _ABSENT or self.actions is None:
            self.actions, self.has_actions = np.zeros(step_axes(vars(self))), False

    @classmethod
    def of_episodes(cls, episodes: Mapping[str, Mapping[str, Nested]], **known: Any) -> "Log":
        """Join {name for messages: its arrays}. Each holds T or T + 1 observations."""
        parts: dict[str, dict[str, Nested]] = {}
        if not any(arrays.get("actions") is not None for arrays in episodes.values()):
            known["has_actions"] = False
        for name, arrays in episodes.items():
            given = {key: value for key, value in arrays.items() if value is not None}
            if "actions" not in given:
                if known.get("has_actions", True):
                    raise OnlookerError(f"{name} has no actions, unlike other episodes. Add them.")
                given["actions"] = np.zeros(episode_steps(given))
            steps, count = length(given["actions"]), length(given["observations"])
            for key, value in given.items():
                if length(value) != steps and (key, count) != ("observations", steps + 1):
                    raise OnlookerError(
                        f"{name} has {steps} actions but {length(value)} rows of {key}. "
                        "Give one a step; only observations may have one more."
                    )
            if steps:
                parts[name] = {"episode": np.full(steps, len(parts)), **given}
        if not parts:
            raise OnlookerError("The demos hold no steps. Record at least one.")
        if any(
            "next_observations" in part or length(part["observations"]) > length(part["actions"])
            for part in parts.values()
        ):
            parts = {name: _paired(part) for name, part in parts.items()}
        for name, part in parts.items():
            _check_alike(name, part, *next(iter(parts.items())))
        joined = each(lambda *columns: np.concatenate(columns), *parts.values())
        if not np.any(joined.get("borrowed", False)):
            joined.pop("borrowed", None)
        return cls(**joined, is_flat=True, **known)

    @property
    def steps(self) -> int:
        return length(self.actions)

    @property
    def flagged(self) -> np.ndarray:
        """(N,) where a flag ends an episode."""
        flags = [getattr(self, name) for name in FLAGS if name not in self.per_episode]
        found = [flag == 1 for flag in flags if flag is not None]
        return np.logical_or.reduce([np.zeros(self.steps, bool), *found])

    @property
    def streams(self) -> np.ndarray:
        return np.zeros(self.steps, np.int64) if self.stream is None else self.stream

    @property
    def groups(self) -> np.ndarray:
        """(N,) labels that no episode crosses."""
        return self.streams if self.episode is None else self.episode

    def keep(self, rows: np.ndarray) -> None:
        for name in ROWS:
            if (values := getattr(self, name)) is not None:
                setattr(self, name, take(values, rows))

    def drop(self, rows: np.ndarray, final: np.ndarray, groups: np.ndarray) -> None:
        """Remove `rows`. Those that are also `final` hold what the step before them led to."""
        following = successors(groups)
        if self.next_observations is None and final.any():
            index = np.where(following < 0, np.arange(self.steps), following)
            self.next_observations = take(self.observations, index)
            self.has_next, self.borrowed = following >= 0, following >= 0
        if self.borrowed is not None and self.has_next is not None:
            before = (following >= 0) & rows[following]
            self.has_next = self.has_next & ~(self.borrowed & before & ~final[following])
            self.borrowed = self.borrowed & ~before
        self.keep(~rows)


def step_axes(arrays: Mapping[str, Nested]) -> tuple[int, ...]:
    """A shape for the actions that these arrays lack: that of the steps, if any column has it."""
    count = length(arrays["observations"])
    for name in ("rewards", *FLAGS, *LABELS):
        shape = np.shape(values) if isinstance(values := arrays.get(name), np.ndarray) else ()
        if shape and count / 2 <= shape[0] <= count:
            return (*shape[:2], 1) if shape[1:2] > (1,) else shape[:1]
    return (count,)


def episode_steps(arrays: Mapping[str, Nested]) -> int:
    """Of one episode without actions. Its last state is a final one, unless a column has a row."""
    for name in ("next_observations", "rewards", *FLAGS, "features"):
        if arrays.get(name) is not None and (steps := length(arrays[name])):
            return steps
    return max(length(arrays["observations"]) - 1, 0)


def successors(ids: np.ndarray) -> np.ndarray:
    """(N,) the next row with the same id, or −1."""
    order = np.argsort(ids, kind="stable")
    same = np.diff(ids[order]) == 0
    following = np.full(len(ids), -1)
    following[order[:-1][same]] = order[1:][same]
    return following


def predecessors(ids: np.ndarray) -> np.ndarray:
    """(N,) the previous row with the same id, or −1."""
    backwards = successors(ids[::-1])[::-1]
    return np.where(backwards < 0, -1, len(ids) - 1 - backwards)


def positions(ids: np.ndarray) -> np.ndarray:
    """(N,) how many earlier rows have the same id."""
    sizes, position = np.bincount(ids), np.empty(len(ids), np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    position[np.argsort(ids, kind="stable")] = np.arange(len(ids)) - starts
    return position


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index]


def each(function: Callable[..., Any], first: Nested, *others: Nested) -> Nested:
    """`function` of the matching arrays in equally nested values."""
    if isinstance(first, Mapping):
        return {key: each(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(each(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def take(values: Nested, rows: slice | np.ndarray) -> Nested:
    return each(lambda array: array[rows], values)


def arrays_of(values: Nested) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    each(found.append, values)
    return found


def every(test: Callable[[np.ndarray], np.ndarray], values: Nested) -> np.ndarray:
    """(N,) whether `test` holds for all numbers of a row."""
    parts = [test(array).reshape(len(array), -1).all(axis=1) for array in arrays_of(values)]
    return np.logical_and.reduce(parts)


def is_zero(array: np.ndarray) -> np.ndarray:
    return array == 0


def is_nan(array: np.ndarray) -> np.ndarray:
    return array != array


def is_filler(array: np.ndarray) -> np.ndarray:
    return is_zero(array) | is_nan(array)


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
    if observations.dtype == np.uint8 and is_image_shape(observations.shape[1:]):
        return spaces.Box(0, 255, observations.shape[1:], np.uint8)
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


def _paired(part: dict[str, Nested]) -> dict[str, Nested]:
    """One episode's arrays, with a next observation for each step."""
    steps, count = length(part["actions"]), length(part["observations"])
    index = np.arange(steps) + 1
    paired = {"has_next": np.ones(steps, bool), "borrowed": np.zeros(steps, bool), **part}
    if "next_observations" not in part:
        paired["next_observations"] = take(part["observations"], np.minimum(index, count - 1))
        paired["has_next"] = paired["has_next"] & (index < count)
        paired["borrowed"] = index < steps
    return paired | {"observations": take(part["observations"], slice(steps))}


def _check_alike(
    name: str, arrays: dict[str, Nested], other: str, first: dict[str, Nested]
) -> None:
    for key in sorted(arrays.keys() | first.keys()):
        if (key in arrays) != (key in first):
            having, lacking = (name, other) if key in arrays else (other, name)
            raise OnlookerError(f"{having} has {key}, but {lacking} has none. Give both the same.")
        own, usual = (each(lambda array: array.shape[1:], part[key]) for part in (arrays, first))
        if own != usual:
            raise OnlookerError(
                f"The rows of {key} have shape {own} in {name}, but {usual} in {other}. "
                "Fix or remove that episode."
            )
