"""What the user should know about data, a policy or a reward that is used for a task."""

import json

import numpy as np
from gymnasium import spaces

from .demos import Demos
from .layout import Layout
from .origin import Origin
from .reading import TaskLike, own_kwargs
from .spaces import leaves, width

# Shares of the bounds' range, and of the steps, beyond which observations count as outside.
_MARGIN, _SHARE = 0.05, 0.01


def is_same_task(first: str, second: str) -> bool:
    """An id may be preceded by the module that registers it. A function is known by both."""
    (module, _, name), (other_module, _, other) = first.rpartition(":"), second.rpartition(":")
    are_functions = module and other_module and name.isidentifier()
    return name == other and (module == other_module or not are_functions)


def differences(
    origin: Origin,
    observation_space: spaces.Space | None,
    action_space: spaces.Space | None,
    task: TaskLike,
    subject: str = "The data",
) -> list[str]:
    """A note for each way in which what `subject` was made on is not `task`."""
    given, notes = task.origin, []
    if origin.task and given.task and not is_same_task(origin.task, given.task):
        notes.append(f"{subject} was made on {origin.task}, and is used for {given.task}.")
    elif origin.env_kwargs is not None and given.env_kwargs is not None:
        own, other = (own_kwargs(each.task, each.env_kwargs or {}) for each in (origin, given))
        if own != other:
            notes.append(
                f"{subject} was made with env_kwargs {json.dumps(own)}, and is used for "
                f"{task.name} with {json.dumps(other)}."
            )
    if origin.time_limit and given.time_limit and origin.time_limit != given.time_limit:
        notes.append(
            f"{subject} was made with a time limit of {origin.time_limit} steps, and is used "
            f"for {task.name} with one of {given.time_limit}."
        )
    if origin.task and given.task and origin.true_reward != given.true_reward:
        then, now = (each.true_reward or "the task" for each in (origin, given))
        notes.append(f"{subject} was made with the rewards of {then}, and is used with {now}'s.")
    for what, space, wanted in (
        ("observation", observation_space, task.observation_space),
        ("action", action_space, task.action_space),
    ):
        if space is not None and (pair := _other_bounds(space, wanted)):
            notes.append(
                f"{subject} was made with {what} bounds {pair[0]}, and is used for "
                f"{task.name} with {pair[1]}."
            )
    return notes


def oddities(demos: Demos) -> list[str]:
    """Notes on observations that cannot be those of their space as they are."""
    space, notes = demos.observation_space, []
    rows = demos.observations[:: demos.observations.size // 2**21 + 1]
    low, high = _bounds(space)
    size = np.where(np.isfinite(high - low), high - low, np.abs(rows).max(axis=0))
    outside = (rows < low - _MARGIN * size) | (rows > high + _MARGIN * size)
    pixels = rows[:, Layout.of(space).pixels]
    if outside.any(axis=1).mean() > _SHARE:
        column = int(outside.sum(axis=0).argmax())
        notes.append(
            f"Observations lie far outside their space: column {column} runs from "
            f"{rows[:, column].min():g} to {rows[:, column].max():g}, and its bounds are "
            f"{low[column]:g} and {high[column]:g}. If they were normalised or rescaled, what is "
            "learned from them will not fit the task."
        )
    elif pixels.dtype != np.uint8 and (pixels != pixels.round()).any():
        notes.append(
            "The pixels are not whole numbers from 0 to 255, as the task's are. If they were "
            "rescaled, what is learned from them will not fit the task."
        )
    elif demos.task and not pixels.size and _is_standardised(demos.observations):
        notes.append(
            "Every column of the observations has mean 0 and standard deviation 1. If they were "
            "standardised, what is learned from them will not fit the task."
        )
    return notes


def _is_standardised(rows: np.ndarray) -> bool:
    mean, std = rows.mean(axis=0, dtype=float), rows.std(axis=0)
    # Closer than a sample of a standard normal would come.
    near = 0.2 / np.sqrt(len(rows))
    fits = (np.abs(mean) < near) & (np.abs(std - 1) < near)
    return bool(len(rows) > 50 and fits.sum() > 1 and (fits | (std == 0)).all())


def _bounds(space: spaces.Space) -> np.ndarray:
    """(2, width), of flat rows."""
    return np.hstack([_leaf_bounds(part) for part in leaves(space).values()])


def _leaf_bounds(space: spaces.Space) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.array([space.low.ravel(), space.high.ravel()], float)
    return np.repeat([[0.0], [1.0]], width(space), axis=1)


def _other_bounds(space: spaces.Space, wanted: spaces.Space) -> tuple[str, str] | None:
    """The first bounds that differ, in words. An infinite one of `space` counts as unknown."""
    theirs = leaves(wanted)
    for key, part in leaves(space).items():
        if key not in theirs or width(part) != width(theirs[key]):
            continue
        with np.errstate(over="ignore"):
            pair = [_leaf_bounds(each).astype(np.float32) for each in (part, theirs[key])]
        differs = ~np.isclose(pair[0], pair[1], rtol=1e-5, atol=0).all(axis=0)
        if np.isfinite(pair[0]).any() and differs.any():
            own, other = ("{:g} to {:g}".format(*each[:, differs.argmax()]) for each in pair)
            return own, other
    return None
