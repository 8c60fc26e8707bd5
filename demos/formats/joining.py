"""One log from those of several files or groups, each of which is most often an episode."""

import re
from collections.abc import Mapping

import numpy as np

from ...errors import OnlookerError
from ..actions import action_space_of
from ..log import ROWS, Log
from ..marks import as_steps
from .source import Source

_SHARED = (
    "observation_space",
    "action_space",
    "task",
    "env_kwargs",
    "time_limit",
    "true_reward",
    "feature_map",
)
_FLAGS_OF_ALL = ("only_steps", "marks_resets", "clipped")


def natural(name: str) -> list[int | str]:
    """A key that sorts episode_2 before episode_10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def join(logs: Mapping[str, Log], source: Source) -> Log:
    (first_name, first), task = next(iter(logs.items())), source.task
    parts, notes = {}, []
    streams: list[str] = []
    for name, log in logs.items():
        if log.has_actions != first.has_actions:
            having, lacking = (name, first_name) if log.has_actions else (first_name, name)
            raise OnlookerError(f"{having} has actions, but {lacking} has none. Read them apart.")
        for field in _SHARED:
            if getattr(log, field) != getattr(first, field):
                raise OnlookerError(
                    f"{name} has the {field} {getattr(log, field)}, but {first_name} has "
                    f"{getattr(first, field)}. Read them apart."
                )
        if isinstance(log.actions, np.ndarray) and not log.actions.size:
            notes.append(f"{name} holds no steps, and was left out.")
            continue
        try:
            space = task.observation_space if task else log.observation_space
            as_steps(log, space, action_space_of(log, task, source.settings), source.settings)
        except OnlookerError as error:
            raise OnlookerError(f"{name}: {error}") from error
        parts[name] = {field: getattr(log, field) for field in ROWS if field != "episode"} | {
            "features": log.features or None,
            "stream": log.streams + len(streams),
            "breaks": np.zeros(log.steps, bool) if log.breaks is None else log.breaks,
            **({} if log.episode is None else {"episode": log.episode}),
        }
        streams += [name] * (int(log.streams.max()) + 1)
        notes += log.notes
    shared = {field: getattr(first, field) for field in ("has_actions", *_SHARED)}
    joined = Log.of_episodes(parts, **shared)
    read = [logs[name] for name in parts]
    if all(log.episode is None for log in read):
        joined.episode = None
    if all(log.breaks is None for log in read):
        joined.breaks = None
    for field in _FLAGS_OF_ALL:
        setattr(joined, field, all(getattr(log, field) for log in read) or getattr(Log, field))
    joined.per_episode = frozenset().union(*(log.per_episode for log in read))
    joined.whole = all(log.whole or not log.streams.any() for log in read)
    joined.stream_names, joined.notes = tuple(streams), notes
    return joined
