"""Gymnasium spaces as JSON, and observations as flat rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError

# Tasks whose observations changed width between versions.
_VERSIONS = {
    "Ant": {27: "Ant-v4", 105: "Ant-v5"},
    "Hopper": {11: "Hopper-v5", 12: "seals/Hopper-v1"},
    "Humanoid": {376: "Humanoid-v4", 348: "Humanoid-v5"},
    "Reacher": {11: "Reacher-v4", 10: "Reacher-v5"},
}

ACTION_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True, eq=False)
class Choices:
    """A Discrete space as one choice, or a MultiDiscrete as several, with their values in a row.

    Each button of a MultiBinary action is a choice of two.
    """

    counts: np.ndarray
    first: np.ndarray
    edges: np.ndarray  # choice i has the columns edges[i] to edges[i + 1]
    shape: tuple[int, ...]  # of one flat action

    @classmethod
    def of(cls, space: spaces.Space) -> "Choices | None":
        """The choices of an action space, if it is made of any."""
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2))
        return cls.of_observations(space)

    @classmethod
    def of_observations(cls, space: spaces.Space) -> "Choices | None":
        """Those that flat rows hold one-hot. MultiBinary observations keep one column a bit."""
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return None
        single = isinstance(space, spaces.Discrete)
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        first, edges = np.ravel(space.start), np.cumsum([0, *counts.tolist()])
        shape = () if single else (len(counts),)
        return cls(counts.astype(np.int64), first.astype(np.int64), edges, shape)

    @property
    def columns(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.edges)]

    def indices(self, actions: np.ndarray) -> np.ndarray:
        """Counted from 0, shape (N, choices)."""
        return actions.astype(np.int64).reshape(-1, len(self.first)) - self.first

    def actions(self, indices: np.ndarray) -> np.ndarray:
        return (indices + self.first).reshape(len(indices), *self.shape)

    def best(self, scores: np.ndarray) -> np.ndarray:
        return self.actions(np.stack([scores[:, c].argmax(axis=1) for c in self.columns], axis=1))

    def one_hot(self, actions: np.ndarray) -> np.ndarray:
        indices = self.indices(actions).repeat(self.counts, axis=1)
        within = np.arange(self.edges[-1]) - self.edges[:-1].repeat(self.counts)
        return (indices == within).astype(np.float32)

    def outside(self, actions: np.ndarray) -> np.ndarray:
        """(N,) whether a row is no action of the space."""
        indices = actions.reshape(-1, len(self.first)) - self.first
        return ((indices < 0) | (indices >= self.counts) | (indices != indices.round())).any(axis=1)


def action_shape(space: spaces.Space) -> tuple[int, ...]:
    """Of one flat action."""
    return () if isinstance(space, spaces.Discrete) else (int(np.prod(space.shape or ())),)


def action_width(space: spaces.Space) -> int:
    """The outputs of a policy: one for each number of a Box, and for each value of a choice."""
    return int(choices.edges[-1]) if (choices := Choices.of(space)) else width(space)


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        # Bounds are text because JSON has no infinity.
        return {
            "type": "Box",
            "shape": list(space.shape),
            "dtype": str(space.dtype),
            "low": [repr(float(bound)) for bound in space.low.flat],
            "high": [repr(float(bound)) for bound in space.high.flat],
        }
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[k, space_to_json(s)] for k, s in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
    if isinstance(space, spaces.Graph):
        raise OnlookerError(
            "Graphs of changing size are not supported. Pad them, as a Dict of adjacency (n, n), "
            "mask (n,) and nodes (n, features)."
        )
    raise OnlookerError(
        f"The space {space} is not supported. Wrap the task so that it uses Box or Discrete, "
        "for example with gymnasium.wrappers.FlattenObservation."
    )


def space_from_json(stored: dict[str, Any]) -> spaces.Space:
    if stored["type"] == "Box":
        low, high = (np.array(stored[k], float).reshape(stored["shape"]) for k in ("low", "high"))
        dtype = np.dtype(stored["dtype"]).type
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
    if stored["type"] == "Discrete":
        return spaces.Discrete(stored["n"], start=stored["start"])
    if stored["type"] == "MultiDiscrete":
        return spaces.MultiDiscrete(stored["nvec"], start=stored["start"])
    if stored["type"] == "MultiBinary":
        return spaces.MultiBinary(stored["shape"])
    if stored["type"] == "Tuple":
        return spaces.Tuple(space_from_json(part) for part in stored["spaces"])
    return spaces.Dict([(key, space_from_json(part)) for key, part in stored["spaces"]])


def width(space: spaces.Space) -> int:
    """Numbers in a flat observation: a Discrete counts one per value."""
    return int(spaces.flatdim(space))


def raw_width(leaf: spaces.Space) -> int:
    """Numbers in an observation as its task gives it: a choice counts one."""
    return len(choices.counts) if (choices := Choices.of_observations(leaf)) else width(leaf)


def flatten(space: spaces.Space, observations: Any) -> np.ndarray:
    """One observation or a batch as rows, shape (N, width). Flat rows pass unchanged."""
    if isinstance(space, spaces.Dict) and isinstance(observations, dict):
        return np.hstack([flatten(part, observations[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple) and isinstance(observations, tuple):
        return np.hstack([flatten(*pair) for pair in zip(space, observations, strict=True)])
    array = np.asarray(observations)
    size = width(space)
    if array.ndim == 2 and array.shape[1] == size:
        return array
    if choices := Choices.of_observations(space):
        return choices.one_hot(array)
    if space.shape not in (array.shape, array.shape[1:]):
        raise OnlookerError(
            f"Observations of shape {array.shape} do not fit {describe(space)}. "
            "Pass observations of the task that this was made for."
        )
    return array.reshape(-1, size)


def unflatten(space: spaces.Space, rows: np.ndarray) -> Any:
    """The batch of observations that `flatten` made these rows of."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.values() if isinstance(space, spaces.Dict) else space)
        pieces = np.split(rows, np.cumsum([width(part) for part in parts])[:-1], axis=1)
        values = tuple(map(unflatten, parts, pieces))
        return dict(zip(space, values, strict=True)) if isinstance(space, spaces.Dict) else values
    if choices := Choices.of_observations(space):
        rows = choices.best(rows)
    return rows.reshape(len(rows), *space.shape or ()).astype(space.dtype)


def item_of(batch: Any, index: int) -> Any:
    """One observation of a batch that `unflatten` gave."""
    if isinstance(batch, dict):
        return {key: item_of(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(item_of(part, index) for part in batch)
    return batch[index]


def column_order(wanted: spaces.Space, given: spaces.Space) -> np.ndarray | None:
    """The index that lays rows of `given` out as those of `wanted`, matching Dict keys by name.

    None where they need no rearranging, or where the keys do not match.
    """
    ours, theirs = _keyed_columns(wanted), _keyed_columns(given)
    sizes = [{key: len(columns) for key, columns in each.items()} for each in (ours, theirs)]
    if list(ours) == list(theirs) or sizes[0] != sizes[1]:
        return None
    return np.concatenate([theirs[key] for key in ours])


def leaves(space: spaces.Space, keys: tuple = ()) -> dict[tuple, spaces.Space]:
    """The parts of nested Dicts and Tuples in the order of a flat row, by the keys to each."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {keys: space}
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return {path: leaf for k, part in parts for path, leaf in leaves(part, (*keys, k)).items()}


def _keyed_columns(space: spaces.Space) -> dict[tuple, np.ndarray]:
    parts = leaves(space)
    edges = np.cumsum([0, *map(width, parts.values())])
    return {key: np.arange(*span) for key, span in zip(parts, pairwise(edges), strict=True)}


def is_single(space: spaces.Space, observation: Any) -> bool:
    """Whether this is one observation rather than a batch."""
    if isinstance(space, spaces.Dict) and isinstance(observation, dict):
        return all(is_single(part, observation[key]) for key, part in space.items())
    if isinstance(space, spaces.Tuple) and isinstance(observation, tuple):
        return all(map(is_single, space, observation))
    return np.shape(observation) == space.shape


def clip_actions(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """Flat sampled actions as the environment receives them."""
    if isinstance(space, spaces.Box):
        clipped = np.minimum(np.maximum(actions, space.low.ravel()), space.high.ravel())
        return clipped if space.low.dtype.kind == "f" else np.rint(clipped)
    return actions


def describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()})"
    return f"{type(space).__name__}({width(space)})"


def version_hint(task_name: str, observation_width: int) -> str | None:
    """A sentence that names the version of the task with observations of this width, if any."""
    family = task_name.rpartition("/")[2].partition("-")[0]
    fitting = _VERSIONS.get(family, {}).get(observation_width)
    return (
        f"That width fits {fitting}: use that task." if fitting not in (None, task_name) else None
    )


def check_spaces(subject: str, made: Any, task_name: str, task: Any) -> None:
    """Refuse `made` unless its two spaces fit those of `task`."""
    ours, theirs = made.action_space, task.action_space
    if width(made.observation_space) != width(task.observation_space) or (
        describe(ours) != describe(theirs)
    ):
        hint = version_hint(task_name, width(made.observation_space))
        if abs(width(made.observation_space) - width(task.observation_space)) == 1 and not hint:
            hint = "Use the task that it was made for, with the same add_timestep."
        if isinstance(ours, spaces.Box) != isinstance(theirs, spaces.Box):
            hint = (
                "Use the task that it was made for. Pass that as --task wherever a file is read, "
                "or the file's actions are taken as continuous."
            )
        raise OnlookerError(
            f"{subject} is for observations {describe(made.observation_space)} and actions "
            f"{describe(ours)}, but {task_name} has {describe(task.observation_space)} and "
            f"{describe(theirs)}. {hint or 'Use the task that it was made for.'}"
        )
