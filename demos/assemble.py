"""From a log's loose arrays to Demos: check what is there, infer the rest, and say so."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .actions import action_space_of, flat_actions
from .demos import Demos
from .dummies import drop_dummies
from .episodes import Limit, find_episodes, holds_one_episode_a_stream, split
from .fitting import differences, is_same_task, oddities
from .log import OBSERVED, Log, Nested, length, successors
from .marks import as_steps, end_whole_episodes, tidy
from .motion import jumps
from .origin import Origin
from .padding import drop_padding
from .reading import ReadSettings, TaskLike
from .resets import drop_reset_rows, find_interleaving, settle_flags
from .rings import unwrap_ring
from .rows import as_float32, flat_rows, flatten_observations, leave_out_text, refuse_gaps
from .spaces import check_spaces, leaves, unflatten

REGROUPED = "Rows of different episodes or stages alternate, and were grouped."


def assemble(
    log: Log, task: TaskLike | None, settings: ReadSettings, used: set[str] | None = None
) -> Demos:
    """`used` gains the names of the settings that had a say."""
    log, used = replace(log, notes=list(log.notes)), set() if used is None else used
    leave_out_text(log)
    space = task.observation_space if task else log.observation_space
    as_steps(log, space, action_space_of(log, task, settings), settings)
    tidy(log)
    stated = log.time_limit if log.exact else settings.episode_steps or log.time_limit
    limit = Limit(stated or (task.time_limit if task else None) or None, bool(stated))
    may_drop = not (log.only_steps or settings.rows_are_steps)
    is_aligned = length(log.observations) == log.steps
    if settings.interleaved_envs and log.stream is None and not log.only_steps:
        log.stream = np.arange(log.steps) % settings.interleaved_envs
        used.add("interleaved_envs")
    if may_drop and is_aligned:
        drop_padding(log)
    end_whole_episodes(log)
    space = flatten_observations(log, space, task, settings)
    if is_aligned and not log.only_steps:
        with np.errstate(invalid="ignore"):  # what is not finite is refused below
            _keep_steps(log, task, limit, settings, used)
    if log.whole and log.episode is None and holds_one_episode_a_stream(log, limit.steps):
        log.episode = log.streams
    if not log.steps:
        raise OnlookerError("No row is left but those of resets. Record at least one step.")
    refuse_gaps(log)

    ids, terminated, truncated = find_episodes(log, limit)
    observations, next_observations, has_next = _pairs(log, ids)
    actions, action_space, clipped = flat_actions(log, task, settings)
    features = [as_float32(f"The feature {n}", v, log.notes) for n, v in log.features.items()]
    origin = _origin(log, task, limit)
    demos = Demos(
        observations=observations,
        actions=actions,
        next_observations=next_observations,
        has_next=has_next,
        terminated=terminated,
        truncated=truncated,
        episode=ids,
        stage=np.zeros(log.steps, np.int64) if log.stage is None else _counted(log.stage),
        rewards=log.rewards,
        features=np.stack(features, axis=1) if features else None,
        observation_names=log.observation_names,
        feature_names=tuple(log.features),
        feature_map=log.feature_map,
        observation_space=space,
        action_space=action_space,
        task=origin.task,
        env_kwargs=origin.env_kwargs,
        time_limit=origin.time_limit,
        true_reward=origin.true_reward,
        learner=log.learner,
        clipped=clipped,
    )
    used |= _usual_settings(log, task, action_space)
    return with_notes(_grouped(demos, log.notes), [*log.notes, *_remarks(log, demos, task)])


def for_task(demos: Demos, task: TaskLike) -> Demos:
    """Any demos, checked against `task` and laid out as its observations are.

    Demos that name no task become this one's. Others keep their origin, and gain a note for each
    difference.
    """
    own, wanted = demos.observation_space, task.observation_space
    if demos.task is None:
        return _adopted(demos, task)
    if not demos.has_actions:
        demos = replace(demos, action_space=task.action_space)
    check_spaces("The data", demos, task.name, task)
    notes = differences(demos.origin, own, demos.action_space, task)
    if _shapes(own) != _shapes(wanted):
        rows: dict[str, Any] = {
            name: flat_rows(name, _parts(demos, name, wanted, notes), wanted, task.name, notes)
            for name in OBSERVED
        }
        demos = replace(demos, observation_space=wanted, observation_names=(), **rows)
    return with_notes(demos, notes)


def with_notes(demos: Demos, notes: Iterable[str]) -> Demos:
    joined = tuple(dict.fromkeys([*demos.notes, *notes]))
    return demos if joined == demos.notes else replace(demos, notes=joined)


def _adopted(demos: Demos, task: TaskLike) -> Demos:
    columns: dict[str, Any] = demos.columns()
    features = dict(zip(demos.feature_names, columns.pop("features", np.empty(0)).T, strict=True))
    if not demos.has_actions:
        del columns["actions"]
    # Notes that ask for the task have their answer now.
    notes = [note for note in demos.notes if "--task" not in note]
    columns |= {name: _parts(demos, name, task.observation_space, notes) for name in OBSERVED}
    log = Log(
        **columns,
        features=features,
        feature_map=demos.feature_map,
        learner=demos.learner,
        clipped=demos.clipped or None,
        time_limit=demos.time_limit,
        true_reward=demos.true_reward,
        only_steps=True,
        notes=notes,
    )
    own = demos.observation_space
    if not isinstance(own, spaces.Dict) or _shapes(own) == _shapes(task.observation_space):
        log.observation_names = demos.observation_names
    if len(notes) == len(demos.notes):  # so its bounds were not inferred
        log.observation_space = demos.observation_space
        log.action_space = demos.action_space if demos.has_actions else None
    fitted = assemble(log, task, ReadSettings(max_gigabytes=math.inf))
    return replace(fitted, sources=demos.sources)


def _shapes(space: spaces.Space) -> list[tuple[tuple, tuple[int, ...] | None]]:
    return [(keys, part.shape) for keys, part in leaves(space).items()]


def _parts(demos: Demos, name: str, wanted: spaces.Space, notes: list[str]) -> Nested:
    """Observations in their own shape, wherever that can be matched with `wanted` by name."""
    rows, own = getattr(demos, name), demos.observation_space
    keys = [list(leaves(space)) for space in (own, wanted)]
    if _shapes(own) != _shapes(wanted) and set(keys[1]) <= set(keys[0]):
        if isinstance(own, spaces.Box):
            return rows.reshape(len(rows), *own.shape)
        return unflatten(own, rows)
    if isinstance(own, spaces.Dict) and isinstance(wanted, spaces.Dict) and keys[0] != keys[1]:
        notes.append(
            f"The data's observations have the keys {', '.join(own)}, and the task's "
            f"{', '.join(wanted)}. They are matched by position."
        )
    return rows


def _keep_steps(
    log: Log, task: TaskLike | None, limit: Limit, settings: ReadSettings, used: set[str]
) -> None:
    """Leaves only rows that are steps, in the order of their time."""
    find_interleaving(log)
    side = settings.dummy_action or ("neither" if settings.rows_are_steps else None)
    if not settings.rows_are_steps:
        unwrap_ring(log, limit.steps)
    space = action_space_of(log, task, settings)
    is_choice = isinstance(space, spaces.Discrete) and not space.start
    if log.has_actions and drop_dummies(log, limit.steps, side, is_choice):
        used.add("dummy_action")
    if log.steps and not settings.rows_are_steps:
        settle_flags(log)
        drop_reset_rows(log)
    used.add("rows_are_steps")


def _pairs(log: Log, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Observations, next observations, and where those are known."""
    observations: np.ndarray = log.observations
    steps, episodes, following = len(ids), int(ids.max()) + 1, successors(ids)
    known = np.ones(steps, bool) if log.has_next is None else log.has_next
    if log.next_observations is not None:
        if log.borrowed is not None:
            known = known & ~(log.borrowed & (following < 0))
        if known.all():
            return observations, log.next_observations, known
        return observations, np.where(known[:, None], log.next_observations, observations), known
    if len(observations) == steps + episodes and (np.diff(ids) >= 0).all():
        rows = np.arange(steps) + ids
        return observations[rows], observations[rows + 1], known
    if len(observations) == steps + 1:
        following[-1] = steps
    elif len(observations) != steps:
        raise OnlookerError(
            f"There are {steps} actions but {len(observations)} observations. Give one a step, or "
            f"one more for each episode ({steps + episodes})."
        )
    known = known & (following >= 0)
    return observations[:steps], observations[np.where(known, following, np.arange(steps))], known


def _origin(log: Log, task: TaskLike | None, limit: Limit) -> Origin:
    """What the file says, and for the rest what the task does."""
    given = task.origin if task else Origin()
    if log.exact and log.task:
        return Origin(log.task, log.env_kwargs, log.time_limit, log.true_reward)
    is_same = log.task and (given.task is None or is_same_task(log.task, given.task))
    env_kwargs = log.env_kwargs if is_same and log.env_kwargs is not None else given.env_kwargs
    return Origin(given.task or log.task, env_kwargs, limit.steps, log.true_reward)


def _remarks(log: Log, demos: Demos, task: TaskLike | None) -> list[str]:
    notes = []
    if log.wrapped:
        notes.append(
            "This is a replay buffer that has wrapped around. Its rows were put in the order of "
            "time. The oldest episode has lost its beginning, and so part of its return."
        )
    is_labelled = log.episode is not None and not log.exact
    if is_labelled and (found := jumps(log, successors(split(log)))).any():
        notes.append(
            f"At {found.sum()} steps, first at row {found.argmax()}, the next observation is not "
            "that of the episode's following row. Check the order and the episode ids."
        )
    if not demos.has_next.all():
        notes.append(
            f"The next observation is unknown for {(~demos.has_next).sum()} of the steps, such as "
            "an episode's last. They are kept, and masked where it is needed."
        )
    if task:
        origin = Origin(log.task, log.env_kwargs, log.time_limit, log.true_reward)
        notes += differences(origin, log.observation_space, log.action_space, task)
    return notes if log.exact and not task else notes + oddities(demos)


def _usual_settings(log: Log, task: TaskLike | None, action_space: spaces.Space) -> set[str]:
    has_a_say = {
        "max_gigabytes": True,
        "discrete_actions": task is None,
        "clipped_actions": isinstance(action_space, spaces.Box),
        "episode_steps": not log.exact,
        "axes": not (log.only_steps or log.is_flat),
    }
    return {name for name, has in has_a_say.items() if has}


def _counted(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _grouped(demos: Demos, notes: list[str]) -> Demos:
    """Rows keep their order unless stages, or the episodes within one, are interleaved."""
    key = demos.stage * demos.steps + demos.episode
    pieces = key[np.append(True, np.diff(key) != 0)]
    if (np.diff(demos.stage) >= 0).all() and len(np.unique(pieces)) == len(pieces):
        return demos
    notes.append(REGROUPED)
    return demos.select(np.argsort(key, kind="stable"))
