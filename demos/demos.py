"""The Demos type."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from ..features import Transitions
from .frames import FrameRows, concatenated, selected
from .naming import usual_names
from .notebook import data_frame, fields_html
from .origin import Origin
from .spaces import Choices, action_shape, clip_actions, describe, width

COLUMNS = (
    "observations",
    "actions",
    "next_observations",
    "has_next",
    "terminated",
    "truncated",
    "episode",
    "stage",
    "features",
    "rewards",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Demos:
    """N raw transitions, grouped by episode and stage.

    Rows are sorted by stage. Within a stage the steps of one environment follow each other, so an
    episode that crosses stages is in order but not in one piece. An episode without a terminated
    or truncated row is unfinished.

    Where a store's images would take over 256 MB, the two columns of observations stay on disk.
    They are then read-only, and indexing them reads just those rows.
    """

    observations: np.ndarray  # (N, width), as `spaces.flatten` lays them out; images in bytes
    actions: np.ndarray  # (N, width) floats, or integers: (N,) or (N, choices); (N, 0) if unknown
    next_observations: np.ndarray  # (N, width); a copy of the observation where it is unknown
    has_next: np.ndarray  # (N,) False where the next observation is unknown
    terminated: np.ndarray  # (N,)
    truncated: np.ndarray  # (N,)
    episode: np.ndarray  # (N,) ids
    stage: np.ndarray  # (N,) counted from 0
    observation_space: spaces.Space
    action_space: spaces.Space
    features: np.ndarray | None = None  # (N, len(feature_names))
    rewards: np.ndarray | None = None  # (N,) the true reward
    observation_names: tuple[str, ...] = ()  # one a column; by default the task's or a Dict's
    feature_names: tuple[str, ...] = ()
    feature_map: str | None = None  # what computed the features; None for columns of a file
    task: str | None = None
    env_kwargs: dict[str, Any] | None = None  # of that task; None where they are not known
    time_limit: int | None = None
    true_reward: str | None = None  # what stood in place of the task's own reward
    learner: str | None = None
    clipped: bool = False  # actions were logged after clipping, not as sampled
    notes: tuple[str, ...] = ()  # what had to be assumed in reading the data
    sources: tuple[Path, ...] = ()  # where they were read from, which no command may overwrite

    def __post_init__(self) -> None:
        if not len(self.observations):
            raise OnlookerError("The demos hold no steps. Record at least one.")
        if len(self.observation_names) != width(self.observation_space):
            usual = usual_names(self.observation_space, self.task, self.env_kwargs)
            object.__setattr__(self, "observation_names", usual)
        row_shapes = {
            "observations": (width(self.observation_space),),
            "next_observations": (width(self.observation_space),),
            "actions": action_shape(self.action_space) if self.has_actions else (0,),
            "features": (len(self.feature_names),),
        }
        columns = self.columns()
        for name, column in columns.items():
            expected = (self.steps, *row_shapes.get(name, ()))
            if column.shape != expected:
                raise OnlookerError(f"{name} has shape {column.shape}, but {expected} is needed.")
        for name, column in columns.items():
            column = column.others if isinstance(column, FrameRows) else column
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                row = int(np.argwhere(~np.isfinite(column))[0, 0])
                raise OnlookerError(
                    f"{name} holds NaN or infinity at row {row} (episode {self.episode[row]}). "
                    "Fix or remove that episode."
                )
        if self.has_actions and (choices := Choices.of(self.action_space)):
            outside = np.flatnonzero(choices.outside(self.actions))
            if len(outside):
                raise OnlookerError(
                    f"The action {self.actions[outside[0]]} at row {outside[0]} is not in "
                    f"{describe(self.action_space)}. Check the task."
                )

    @staticmethod
    def from_arrays(
        observations: Any,
        actions: Any = None,
        *,
        next_observations: Any = None,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        episode: Any = None,
        stage: Any = None,
        features: Mapping[str, Any] | None = None,
        task: Any = None,
        lengths: Any = None,
        settings: Mapping[str, Any] | None = None,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
        clipped: bool | None = None,
    ) -> "Demos":
        """Demos from arrays with one row a step, or from lists with one such array an episode.

        An episode of T actions has T or T + 1 observations, which may be dicts. Actions are
        continuous unless `task` or `action_space` says otherwise, and may be left out. What had to
        be inferred from the rest, such as episode ends and clipping, is listed in `notes`.
        """
        from .arrays import from_arrays  # which imports this module

        given = {
            "observations": observations,
            "actions": actions,
            "next_observations": next_observations,
            "rewards": rewards,
            "terminated": terminated,
            "truncated": truncated,
            "episode": episode,
            "stage": stage,
            "features": features,
            "lengths": lengths,
            "settings": settings,
        }
        return from_arrays(given, task, observation_space, action_space, clipped)

    def __repr__(self) -> str:
        return f"Demos(steps={self.steps}, episodes={self.episodes}, stages={self.stages})"

    def _repr_html_(self) -> str:
        return fields_html(self.summary() | {"observation_names": list(self.observation_names)})

    def to_dataframe(self) -> Any:
        """One row a step, as a pandas DataFrame with a column for each named observation."""
        rows = self.actions.reshape(self.steps, -1)
        parts = [(name, getattr(self, name)) for name in ("episode", "stage")]
        parts += zip(self.column_names, np.asarray(self.observations).T, strict=True)
        parts += [(f"action[{i}]", column) for i, column in enumerate(rows.T)]
        if self.features is not None:
            parts += zip(self.feature_names, self.features.T, strict=True)
        parts += [("reward", self.rewards)] * (self.rewards is not None)
        parts += [(name, getattr(self, name)) for name in ("terminated", "truncated")]
        frame = data_frame(dict(enumerate(column for _, column in parts)))
        return frame.set_axis([name for name, _ in parts], axis="columns")

    @property
    def column_names(self) -> tuple[str, ...]:
        """`observation_names`, or else obs[0], obs[1] and so on."""
        return self.observation_names or tuple(
            f"obs[{i}]" for i in range(width(self.observation_space))
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.task, self.env_kwargs, self.time_limit, self.true_reward)

    @property
    def has_actions(self) -> bool:
        """False for demonstrations of states alone."""
        return self.actions.shape[1:] != (0,)

    @property
    def steps(self) -> int:
        return len(self.observations)

    @property
    def episodes(self) -> int:
        """The number of episodes, unfinished ones included."""
        return len(np.unique(self.episode))

    @property
    def stages(self) -> int:
        return len(np.unique(self.stage))

    @property
    def mean_return(self) -> float | None:
        """The mean true return of the finished episodes; None without rewards or such episodes."""
        if self.rewards is None or not self.ended.any():
            return None
        return float(self.episode_sums(self.rewards).mean())

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def continues(self) -> np.ndarray:
        """(N,) whether the next row is the next step of the same episode and stage."""
        same = (np.diff(self.episode) == 0) & (np.diff(self.stage) == 0)
        return np.append(same, False) & ~self.ended

    def episode_sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over each finished episode, in the order of their ids."""
        _, index = np.unique(self.episode, return_inverse=True)
        return np.bincount(index, values)[np.unique(index[self.ended])]

    def columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in COLUMNS if getattr(self, name) is not None}

    def checksum(self) -> str:
        """So that --resume notices data that changed under the same name."""
        value = 0
        for column in self.columns().values():
            if isinstance(column, FrameRows):
                value = column.checksum(value)
            else:
                value = zlib.crc32(np.ascontiguousarray(column).data, value)
        return f"{value:08x}"

    def select(self, rows: slice | np.ndarray) -> "Demos":
        return replace(self, **{name: selected(x, rows) for name, x in self.columns().items()})

    def followed_by(self, other: "Demos", *more: "Demos") -> "Demos":
        """With the rows of `other` after its own. Their episodes must be numbered apart."""
        joined: dict[str, Any] = {
            name: concatenated([column, *(getattr(each, name) for each in (other, *more))])
            for name, column in self.columns().items()
        }
        return replace(self, **joined)

    def by_stage(self) -> list["Demos"]:
        edges = [0, *(np.flatnonzero(np.diff(self.stage)) + 1), self.steps]
        return [self.select(slice(edges[i], edges[i + 1])) for i in range(len(edges) - 1)]

    def transitions(self) -> Transitions:
        actions = (
            clip_actions(self.action_space, self.actions) if self.has_actions else self.actions
        )
        return Transitions(self.observations, actions, self.next_observations, self.terminated, {})

    def summary(self) -> dict[str, Any]:
        lengths = self.episode_sums(np.ones(self.steps))
        return {
            "task": self.task,
            "learner": self.learner,
            "steps": self.steps,
            "episodes": self.episodes,
            "unfinished_episodes": self.episodes - len(lengths),
            "stages": self.stages,
            "mean_return": self.mean_return,
            "mean_length": float(lengths.mean()) if len(lengths) else None,
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
            "features": list(self.feature_names),
            "has_actions": self.has_actions,
            "clipped_actions": self.clipped,
            "steps_without_next": int((~self.has_next).sum()),
            "notes": list(self.notes),
        }
