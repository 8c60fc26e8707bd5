"""Arrays of (episodes, steps, ...) or (steps, environments, ...) as one row a step."""

import math
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .layout import is_image_shape
from .log import FLAGS, PER_STEP, Log, Nested, arrays_of, each
from .reading import FLAT, PARALLEL, STACKED
from .spaces import action_shape, leaves, raw_width, width

_LEAST_STEPS = 16
_FEW = 8  # steps, which episodes seldom have fewer of
# Along time, neighbours differ less than this share of what distant rows do.
_ORDERED = 0.6


def is_stacked(log: Log, space: spaces.Space | None, action_space: spaces.Space | None) -> bool:
    """Whether the first two axes of its arrays both count steps."""
    parts, actions = arrays_of(log.observations), log.actions
    if actions.ndim < 2 or not all(_extra_rows(part, actions) is not None for part in parts):
        return False
    if space is not None and _fits(log.observations, space, 1) != _fits(log.observations, space, 2):
        return _fits(log.observations, space, 2)
    if isinstance(action_space, spaces.Discrete) and actions.shape[1:] == (action_space.n,):
        return bool((actions.sum(axis=1) > 1).any())  # or else they are one-hot
    if action_space is not None and actions.shape[1] > 1:
        return math.prod(actions.shape[2:]) == math.prod(action_shape(action_space))
    columns = [v for name in ("rewards", *FLAGS) if (v := getattr(log, name)) is not None]
    if actions.shape[1] > 1 and any(c.shape[:2] == actions.shape[:2] for c in columns):
        return True
    if log.rewards is not None and log.rewards.size == len(actions) and actions.shape[1] > 1:
        return False
    if actions.ndim == 2 and len(actions) > max(actions.shape[1], _LEAST_STEPS):
        # Ends on a few of the rows, or "episodes" of a few steps, speak for a matrix a step.
        has_ends = any(c.size == len(actions) and 0 < np.mean(c == 1) < 0.2 for c in columns)
        is_short = actions.shape[1] < _FEW and parts[0].shape[1] > actions.shape[1]
        if actions.shape[1] > 1 and (has_ends or is_short):
            return False
    if actions.ndim > 2:
        return space is None and max(part.ndim for part in parts) > 2
    # Either one number a step in a stack, or a vector a step beside a matrix or an image.
    is_image = any(part.dtype == np.uint8 and is_image_shape(part.shape[1:]) for part in parts)
    return space is None and not is_image and max(part.ndim for part in parts) > 2


def stack_if_states_are(log: Log, space: spaces.Space | None, axes: str | None) -> None:
    """Where there are no actions and no other column, the observations show the leading axes."""
    part = arrays_of(log.observations)[0]
    if log.actions.ndim > 1 or part.ndim < 3 or len(part) != log.steps:
        return
    if space is not None:
        is_stack = not _fits(log.observations, space, 1)
    else:
        is_stack = log.rewards is None and not is_image_shape(part.shape[1:])
    if axes or is_stack:
        log.actions = np.zeros((*part.shape[:2], 1))


def is_time_first(log: Log) -> bool:
    """Whether stacked arrays are (steps, environments, ...) and not (episodes, steps, ...)."""
    first, second = log.actions.shape[:2]
    observations = arrays_of(log.observations)[0]
    if (extra := _extra_rows(observations, log.actions)) != (0, 0):
        return extra == (1, 0)
    if log.lengths is not None and first != second:
        return log.lengths.size == second
    if second == 1:
        return True
    if log.next_observations is not None and first > 1:
        following = arrays_of(log.next_observations)[0]
        if following.shape == observations.shape:
            down = np.mean(following[:-1] == observations[1:])
            along = np.mean(following[:, :-1] == observations[:, 1:])
            if down != along:
                return bool(down > along)
    flags = [v for name in FLAGS if np.size(v := getattr(log, name)) == first * second > 1]
    ends = np.any([np.zeros((first, second)), *(f.reshape(first, second) == 1 for f in flags)], 0)
    # A stacked episode has one end, though its flag may stay set.
    rises = [np.diff(ends.astype(int), axis=axis, prepend=0) > 0 for axis in (0, 1)]
    once_down, once_along = ((rises[axis].sum(axis) == 1).all() for axis in (0, 1))
    if once_down != once_along:
        return bool(once_down)
    if first < _LEAST_STEPS:
        return False
    if second < _FEW and ends[:, 0].any():
        return True  # or else some of these short episodes would end at once
    down, along = (min(_roughness(p, axis) for p in arrays_of(log.observations)) for axis in (0, 1))
    if min(down, along) < _ORDERED:
        return down < _ORDERED * min(along, 1)
    return first > second and 0 < ends.any(axis=1).mean() < 0.5


def unstack(log: Log, axes: str | None) -> None:
    """Each episode or environment becomes a stream of rows."""
    shape = log.actions.shape[:2]
    extras = {_extra_rows(part, log.actions) for part in arrays_of(log.observations)}
    time_first = axes == PARALLEL if axes else is_time_first(log)
    if len(shape) < 2 or extras - {(0, 0), (1, 0) if time_first else (0, 1)}:
        raise OnlookerError(
            f"observations of shape {arrays_of(log.observations)[0].shape} and actions of shape "
            f"{log.actions.shape} do not both begin with the axes ({axes}). Check that setting."
        )
    count, steps = shape[::-1] if time_first else shape
    if axes is None and count > 1:
        meant, other = (PARALLEL, STACKED) if time_first else (STACKED, PARALLEL)
        log.notes.append(
            f"The first two axes of the arrays are taken for ({meant.replace(',', ', ')}). "
            f"Change that with --set axes={other} or axes={FLAT}."
        )

    def by_stream(array: np.ndarray) -> np.ndarray:
        return array.swapaxes(0, 1) if time_first else array

    def rows(array: np.ndarray) -> np.ndarray:
        return array.reshape(count * steps, *array.shape[2:])

    def column(name: str, array: np.ndarray) -> np.ndarray:
        if array.shape[:2] == shape:
            return rows(by_stream(array))
        if name != "rewards" and time_first and array.size == steps:
            return np.tile(array.ravel(), count)
        if name != "rewards" and array.size in (1, count):
            log.per_episode |= {name} & set(FLAGS)
            return np.repeat(array.ravel(), count * steps // array.size)
        raise OnlookerError(
            f"{name} has shape {array.shape}, but actions begins with the axes {shape}. "
            "Give one value a step."
        )

    for name in (*PER_STEP, "actions", "features", "next_observations"):
        if (values := getattr(log, name)) is not None:
            setattr(log, name, each(lambda array, name=name: column(name, array), values))
    observations = each(by_stream, log.observations)
    log.observations = each(lambda array: rows(array[:, :steps]), observations)
    if extras != {(0, 0)} and log.next_observations is None:
        log.next_observations = each(lambda array: rows(array[:, 1:]), observations)
        log.has_next = np.ones(count * steps, bool)
        log.borrowed = np.tile(np.arange(steps) < steps - 1, count)
    log.stream = np.repeat(np.arange(count), steps)
    log.whole = not time_first


def _extra_rows(observations: np.ndarray, actions: np.ndarray) -> tuple[int, ...] | None:
    """How many more observations than actions lie along the two axes, if that can be so."""
    if min(observations.ndim, actions.ndim) < 2:
        return None
    extra = tuple(observations.shape[axis] - actions.shape[axis] for axis in (0, 1))
    return extra if extra in ((0, 0), (0, 1), (1, 0)) else None


def _fits(values: Nested, space: spaces.Space, axes: int) -> bool:
    """Whether one observation of `space` lies behind that many leading axes."""
    if isinstance(values, Mapping) and isinstance(space, spaces.Dict):
        return all(_fits(values[key], part, axes) for key, part in space.items() if key in values)
    if isinstance(values, tuple) and isinstance(space, spaces.Tuple):
        return all(_fits(*pair, axes) for pair in zip(values, space, strict=False))
    size = sum(math.prod(part.shape[axes:]) for part in arrays_of(values))
    return size in (width(space), sum(map(raw_width, leaves(space).values())))


def _roughness(observations: np.ndarray, axis: int) -> float:
    """How much neighbours along `axis` differ, beside distant rows: about 1 if order is moot."""
    values = np.moveaxis(observations, axis, 0)[:256, :32]
    if len(values) < 4 or values.dtype.kind not in "biuf":
        return 1.0
    values = values.reshape(*values.shape[:2], -1)
    values = np.nan_to_num(values[..., :: values.shape[2] // 128 + 1].astype(float))
    near = np.abs(np.diff(values, axis=0)).mean(axis=(0, 1))
    far = np.abs(np.diff(np.random.default_rng(0).permutation(values), axis=0)).mean(axis=(0, 1))
    return float((near[far > 0] / far[far > 0]).mean()) if (far > 0).any() else 1.0
