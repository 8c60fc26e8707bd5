"""A user's own arrays and lists as Demos."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .assemble import assemble
from .demos import Demos
from .log import Log, Nested, as_arrays, length
from .reading import KnownTask, ReadSettings


def from_arrays(
    given: Mapping[str, Any],
    task: str | None,
    observation_space: spaces.Space | None,
    action_space: spaces.Space | None,
    clipped: bool | None,
) -> Demos:
    """`given` holds fields of `Log`, either for all steps or with one entry an episode."""
    known = KnownTask.look_up(task) if task else None
    space = known.observation_space if known else observation_space
    given = {name: values for name, values in given.items() if values is not None}
    if _holds_episodes(given["observations"], given["actions"], space):
        log = Log.of_episodes(_by_episode(given, space))
    else:
        log = Log(**{name: _arrays(name, values, space) for name, values in given.items()})
    log.observation_space, log.action_space, log.clipped = space, action_space, clipped
    return assemble(log, known, ReadSettings(max_gigabytes=math.inf))


def _arrays(name: str, values: Any, space: spaces.Space | None) -> Nested:
    if name == "features" and not isinstance(values, Mapping):
        raise OnlookerError("features must be a dict from each name to one number a step.")
    is_listed = isinstance(values, list) and values and isinstance(values[0], tuple)
    if name.endswith("observations") and isinstance(space, spaces.Tuple) and is_listed:
        return tuple(as_arrays(name, part) for part in zip(*values, strict=True))
    return as_arrays(name, values)


def _holds_episodes(observations: Any, actions: Any, space: spaces.Space | None) -> bool:
    if not _is_list(observations) or not _is_list(actions) or not _is_list(actions[0]):
        return False
    first = observations[0]
    if _is_list(first) and isinstance(first[0], Mapping | tuple):
        return True
    if space is not None:
        return _depth(first) > _depth(space.sample())
    if isinstance(observations, np.ndarray):
        # Either (episodes, steps, width), or one matrix a step.
        return observations.ndim > 2 and len(first) - len(actions[0]) in (0, 1)
    return _depth(first) > 1


def _by_episode(given: Mapping[str, Any], space: spaces.Space | None) -> dict[str, Any]:
    count = len(given["actions"])
    if "episode" in given:
        raise OnlookerError("The arrays are already split into episodes. Leave out episode=.")
    for name, values in given.items():
        for part in values.values() if isinstance(values, Mapping) else [values]:
            if not _is_list(part) or len(part) != count:
                raise OnlookerError(
                    f"actions holds {count} episodes, but {name} does not. Give one entry each."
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
        steps = length(arrays["actions"])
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
