"""A user's own arrays and lists as Demos."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError, unknown
from .assemble import assemble
from .demos import Demos
from .log import Log, Nested, as_arrays, episode_steps, length
from .reading import STACKED, KnownTask, ReadSettings
from .selection import as_asked
from .stacks import is_time_first


def from_arrays(
    given: Mapping[str, Any],
    task: Any,
    observation_space: spaces.Space | None,
    action_space: spaces.Space | None,
    clipped: bool | None,
) -> Demos:
    """`given` holds `settings`, and fields of `Log` for all steps or with one entry an episode."""
    known = None if task is None else KnownTask.of(task)
    space = known.observation_space if known else observation_space
    given = {name: values for name, values in given.items() if values is not None}
    chosen = given.pop("settings", {})
    given = {name: _plain(values) for name, values in given.items()}
    for name in chosen.keys() - (names := {field.name for field in fields(ReadSettings)}):
        raise unknown("reading setting", name, names)
    settings = ReadSettings(**{"max_gigabytes": math.inf, **chosen})
    if _is_stack(given, space, settings) or not _holds_episodes(given, space):
        log = Log(**{name: _arrays(name, values, space) for name, values in given.items()})
    else:
        log = Log.of_episodes(_by_episode(given, space))
    log.observation_space, log.action_space, log.clipped = space, action_space, clipped
    used = {"max_gigabytes"}
    return as_asked(assemble(log, known, settings, used), settings, used)


def _plain(values: Any) -> Any:
    """Tensors, data frames and arrays of objects as NumPy arrays and lists of them."""
    if isinstance(values, Mapping):
        return {key: _plain(part) for key, part in values.items()}
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    if hasattr(values, "__array__") and not isinstance(values, np.generic):
        values = np.asarray(values)
        values = values.tolist() if values.dtype == object else values
    if isinstance(values, list) and values and not np.isscalar(values[0]):
        return [_plain(entry) for entry in values]
    return values


def _is_stack(given: Mapping[str, Any], space: spaces.Space | None, settings: ReadSettings) -> bool:
    """Whether the arrays can be taken whole, and their axes left to `assemble`."""
    observations, actions = given["observations"], given.get("actions", given["observations"])
    if settings.axes == STACKED and "lengths" not in given:
        return isinstance(observations, np.ndarray)
    if settings.axes or "lengths" in given:
        return True
    if isinstance(observations, np.ndarray) and isinstance(actions, np.ndarray):
        return True
    # A list may also hold what a vector environment returned at each step.
    lists = {name: values for name, values in given.items() if name != "features"}
    is_regular = all(
        _is_list(values)
        and len(values) >= len(actions)
        and all(isinstance(v, np.ndarray) and v.shape == values[0].shape for v in values)
        for values in lists.values()
    )
    if not is_regular or "actions" not in given or not _holds_episodes(given, space):
        return False
    stacks: dict[str, Any] = {name: np.asarray(values) for name, values in lists.items()}
    return is_time_first(Log(**stacks))


def _arrays(name: str, values: Any, space: spaces.Space | None) -> Nested:
    if name == "features" and not isinstance(values, Mapping):
        raise OnlookerError("features must be a dict from each name to one number a step.")
    is_listed = isinstance(values, list) and values and isinstance(values[0], tuple)
    if name.endswith("observations") and isinstance(space, spaces.Tuple) and is_listed:
        return tuple(as_arrays(name, part) for part in zip(*values, strict=True))
    return as_arrays(name, values)


def _holds_episodes(given: Mapping[str, Any], space: spaces.Space | None) -> bool:
    observations, actions = given["observations"], given.get("actions", given["observations"])
    if not _is_list(observations) or not _is_list(actions):
        return False
    first = observations[0]
    if isinstance(first, Mapping) and "actions" not in given:
        return _depth(first) > (1 if space is None else _depth(space.sample()))
    if not _is_list(actions[0]):
        return False
    if _is_list(first) and isinstance(first[0], Mapping | tuple):
        return True
    if space is not None:
        return _depth(first) > _depth(space.sample())
    if isinstance(observations, np.ndarray):
        # Either (episodes, steps, width), or one matrix a step.
        return observations.ndim > 2 and len(first) - len(actions[0]) in (0, 1)
    return _depth(first) > 1


def _by_episode(given: Mapping[str, Any], space: spaces.Space | None) -> dict[str, Any]:
    count = len(given.get("actions", given["observations"]))
    if "episode" in given:
        raise OnlookerError("The arrays are already split into episodes. Leave out episode=.")
    for name, values in given.items():
        for part in values.values() if isinstance(values, Mapping) else [values]:
            if not _is_list(part) or len(part) != count:
                raise OnlookerError(
                    f"There are {count} episodes, but not in {name}. Give one entry each."
                )
    episodes = {}
    for index in range(count):
        arrays = {}
        for name, values in given.items():
            entry = (
                {key: part[index] for key, part in values.items()}
                if isinstance(values, Mapping)
                else values[index]
            )
            try:
                arrays[name] = _arrays(name, entry, space)
            except OnlookerError as error:
                raise OnlookerError(f"Episode {index}: {error}") from None
        steps = length(arrays["actions"]) if "actions" in arrays else episode_steps(arrays)
        # One value for a whole episode: its stage, or how it ended.
        for name in ("stage", "terminated", "truncated"):
            if name in arrays and not np.ndim(arrays[name]):
                where = True if name == "stage" else np.arange(steps) == steps - 1
                arrays[name] = np.where(where, np.full(steps, arrays[name]), False)
        episodes[f"Episode {index}"] = arrays
    return episodes


def _is_list(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim > 0 and len(values) > 0
    return isinstance(values, Sequence) and not isinstance(values, str) and len(values) > 0


def _depth(values: Any) -> int:
    """How many indices lead to a number, in the deepest part of a dict."""
    if isinstance(values, Mapping):
        return max(map(_depth, values.values()), default=0)
    return 1 + _depth(values[0]) if _is_list(values) else 0
