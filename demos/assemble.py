"""From a log's loose arrays to Demos: check what is there, infer the rest, and say so."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .clipping import infer_bounds, was_clipped
from .demos import Demos
from .episodes import by_first_appearance, find_episodes, successors
from .layout import as_bytes, row_type
from .log import PER_STEP, Log, Nested, length, space_of
from .reading import Declared, ReadSettings, TaskLike
from .spaces import ACTION_SPACES, Choices, action_shape, describe, version_hint, width


def assemble(log: Log, task: TaskLike | None, settings: ReadSettings) -> Demos:
    log = replace(log, notes=list(log.notes))
    steps = length(log.actions)
    if not steps:
        raise OnlookerError("The demos hold no steps. Record at least one.")
    _tidy_columns(log, steps)
    space = task.observation_space if task else log.observation_space
    if space is None:
        space = space_of(log.observations)
    # One-hot rows can be far larger than the file that they come from.
    settings.check_size([Declared("observations", (steps, width(space)), 4)])
    if isinstance(log.observation_space, spaces.Dict) and not isinstance(space, spaces.Dict):
        # The file's order of the parts holds where the task has none.
        for name in ("observations", "next_observations"):
            if (values := getattr(log, name)) is not None:
                setattr(log, name, _rows(name, values, log.observation_space, None))
    log.observations = _rows("observations", log.observations, space, task)
    if log.next_observations is not None:
        log.next_observations = _rows("next_observations", log.next_observations, space, task)
        _check_length("next_observations", log.next_observations, steps)

    limit = settings.episode_steps or log.time_limit or (task.time_limit if task else None)
    ids, terminated, truncated = find_episodes(log, limit)
    observations, next_observations, has_next = _pairs(log, ids)
    if row_type(space) is np.uint8:
        observations, next_observations = map(as_bytes, (observations, next_observations))
    actions, action_space, clipped = _actions(log, task, settings)
    if not has_next.all():
        log.notes.append(
            f"The next observation is unknown for {(~has_next).sum()} of the steps, such as an "
            "episode's last. They are kept, and masked where it is needed."
        )
    demos = Demos(
        observations=observations,
        actions=actions,
        next_observations=next_observations,
        has_next=has_next,
        terminated=terminated,
        truncated=truncated,
        episode=ids,
        stage=np.zeros(steps, np.int64) if log.stage is None else log.stage,
        rewards=log.rewards,
        features=np.stack(list(log.features.values()), axis=1) if log.features else None,
        feature_names=tuple(log.features),
        feature_map=log.feature_map,
        observation_space=space,
        action_space=action_space,
        task=task.name if task else log.task,
        learner=log.learner,
        clipped=clipped,
        notes=tuple(dict.fromkeys(log.notes)),
    )
    return _grouped(demos)


def for_task(demos: Demos, task: TaskLike) -> Demos:
    """Demos that had no task, in the spaces of this one."""
    columns: dict[str, Any] = demos.columns()
    features = dict(zip(demos.feature_names, columns.pop("features", np.empty(0)).T, strict=True))
    log = Log(
        **columns,
        features=features,
        feature_map=demos.feature_map,
        learner=demos.learner,
        clipped=demos.clipped or None,
        # Notes that ask for the task have their answer now.
        notes=[note for note in demos.notes if "--task" not in note],
    )
    return assemble(log, task, ReadSettings(max_gigabytes=math.inf))


def _grouped(demos: Demos) -> Demos:
    """Rows keep their order unless stages, or the episodes within one, are interleaved."""
    key = demos.stage * demos.steps + demos.episode
    pieces = key[np.append(True, np.diff(key) != 0)]
    if (np.diff(demos.stage) >= 0).all() and len(np.unique(pieces)) == len(pieces):
        return demos
    note = "Rows of different episodes or stages alternate, and were grouped."
    return replace(demos.select(np.argsort(key, kind="stable")), notes=(*demos.notes, note))


def _tidy_columns(log: Log, steps: int) -> None:
    def column(name: str, values: np.ndarray) -> np.ndarray:
        _check_length(name, values, steps)
        if not isinstance(values, np.ndarray) or values.size != steps:
            raise OnlookerError(f"{name} has shape {np.shape(values)}. Give one value a step.")
        return values.reshape(steps)

    for name in PER_STEP:
        if getattr(log, name) is None:
            continue
        values = column(name, getattr(log, name))
        if name == "rewards":
            values = _numbers(name, values, np.float64)
        elif name in ("episode", "stage"):
            if values.dtype.kind in "OSU":
                values = by_first_appearance(values.astype(str))
            _refuse(name, values, np.isnan(values), "Give every step one.")
            values = np.unique(values, return_inverse=True)[1]
        elif values.dtype != bool:
            values = _numbers(name, values, np.float64)
            _refuse(name, values, (values != 0) & (values != 1), "A flag is 0 or 1.")
            values = values == 1
        setattr(log, name, values)
    log.features = {
        str(name): _numbers(name, column(f"The feature {name}", values), np.float32)
        for name, values in log.features.items()
    }


def _rows(name: str, values: Nested, space: spaces.Space, task: TaskLike | None) -> np.ndarray:
    """Flat float32 rows, laid out as `flatten` lays out those of `space`."""
    count = length(values)
    if isinstance(values, Mapping | tuple):
        own = space if isinstance(space, spaces.Dict | spaces.Tuple) else space_of(values)
        assert isinstance(own, spaces.Dict | spaces.Tuple)
        given = dict(values) if isinstance(values, Mapping) else dict(enumerate(values))
        parts: dict[Any, spaces.Space] = dict(
            own.items() if isinstance(own, spaces.Dict) else enumerate(own)
        )
        if missing := [key for key in parts if key not in given]:
            raise OnlookerError(
                f"{name} has the parts {list(given)} but lacks {missing}. Add them."
            )
        values = np.hstack([_rows(f"{name}[{k!r}]", given[k], parts[k], None) for k in parts])
    if not count:
        raise OnlookerError(f"{name} is empty. Give one row a step.")
    rows = _numbers(name, values, np.float32).reshape(count, -1)
    choices = Choices.of_observations(space)
    if choices and rows.shape[1] == len(choices.counts) < width(space):
        _refuse_outside(name, rows, choices, space)
        return choices.one_hot(rows)
    if rows.shape[1] != width(space):
        hint = task and version_hint(task.name, rows.shape[1])
        raise OnlookerError(
            f"{name} are {rows.shape[1]} wide, but {task.name if task else 'their space'} has "
            f"{width(space)}. {hint or 'Use the task that they were recorded in.'}"
        )
    return rows


def _pairs(log: Log, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Observations, next observations, and where those are known."""
    seen: np.ndarray = log.observations
    steps, episodes = len(ids), int(ids.max()) + 1
    known = np.ones(steps, bool) if log.has_next is None else log.has_next
    if log.next_observations is not None:
        _check_length("observations", seen, steps)
        if known.all():
            return seen, log.next_observations, known
        return seen, np.where(known[:, None], log.next_observations, seen), known
    if len(seen) == steps + episodes and (np.diff(ids) >= 0).all():
        rows = np.arange(steps) + ids
        return seen[rows], seen[rows + 1], known
    following = successors(ids)
    if len(seen) == steps + 1:
        following[-1] = steps
    elif len(seen) != steps:
        raise OnlookerError(
            f"There are {steps} actions but {len(seen)} observations. Give one a step, or one "
            f"more for each episode ({steps + episodes})."
        )
    known = known & (following >= 0)
    return seen[:steps], seen[np.where(known, following, np.arange(steps))], known


def _actions(
    log: Log, task: TaskLike | None, settings: ReadSettings
) -> tuple[np.ndarray, spaces.Space, bool]:
    space = task.action_space if task else log.action_space
    if settings.discrete_actions and not task:
        space = spaces.Discrete(settings.discrete_actions)
    if not isinstance(log.actions, np.ndarray) or not isinstance(space, ACTION_SPACES | None):
        raise OnlookerError(
            "Its actions are not Box, Discrete, MultiDiscrete or MultiBinary. Flatten them."
        )
    actions = _numbers("actions", log.actions, np.float32).reshape(len(log.actions), -1)
    clipped = log.clipped if settings.clipped_actions is None else settings.clipped_actions
    if space is None:
        if actions.shape[1] == 1 and (actions == np.round(actions)).all():
            log.notes.append(
                "The actions are whole numbers, but are taken as continuous. "
                "If they are choices, pass --task or --set discrete_actions=N."
            )
        return actions, *infer_bounds(actions, clipped, log.notes)
    if actions.shape[1] != math.prod(action_shape(space)):
        raise OnlookerError(
            f"actions are {actions.shape[1]} wide, which does not fit {describe(space)}"
            f"{f' of {task.name}' if task else ''}. Use the task that they were recorded in."
        )
    if isinstance(space, spaces.Box):
        return (
            actions,
            space,
            was_clipped(actions, space, log.notes) if clipped is None else clipped,
        )
    choices = Choices.of(space)
    assert choices is not None
    _refuse_outside("actions", actions, choices, space)
    return choices.actions(choices.indices(actions)), space, False


def _numbers(name: str, values: np.ndarray, dtype: type) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise OnlookerError(f"{name} holds values of type {values.dtype}. Give real numbers.")
    with np.errstate(over="ignore"):  # reported later as infinity, with its row
        return values.astype(dtype, copy=False)


def _check_length(name: str, values: Nested, steps: int) -> None:
    if length(values) != steps:
        raise OnlookerError(
            f"{name} has {length(values)} rows, but there are {steps} actions. Give one a step."
        )


def _refuse_outside(name: str, rows: np.ndarray, choices: Choices, space: spaces.Space) -> None:
    _refuse(name, rows, choices.outside(rows), f"That is not in {describe(space)}: check the task.")


def _refuse(name: str, values: np.ndarray, bad: np.ndarray, remedy: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        shown = ", ".join(f"{value:g}" for value in np.ravel(values[row]))
        raise OnlookerError(f"{name} holds {shown} at row {row}. {remedy}")
